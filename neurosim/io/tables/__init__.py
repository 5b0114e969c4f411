"""Tables as users save them: delimited text, workbooks and DataFrames."""

"""Code that knows one published data set."""

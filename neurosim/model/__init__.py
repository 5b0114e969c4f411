"""What a network, a stimulus and a result are. No engine, file or plot."""

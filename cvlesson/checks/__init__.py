"""What is wrong with the data: one file for each kind of problem, which returns a `Finding`."""

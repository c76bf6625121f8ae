"""The image store, the data set, its groups and its split."""

"""Files and arrays become an image set. Each format has a file."""

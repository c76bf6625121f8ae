"""Arrays in, values out. Nothing here prints."""

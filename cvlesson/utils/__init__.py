"""Arrays in, values out. Nothing here knows a data set, and nothing prints."""

"""A report becomes terminal text, JSON, CSV, Markdown or HTML. Nothing here knows a table by name."""

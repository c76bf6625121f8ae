"""The lesson: a data source with presets."""

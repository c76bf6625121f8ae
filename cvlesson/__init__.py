"""Which preprocessing helps, which augmentations break labels, and whether the split leaks."""

__version__ = "0.1.0"

"""Preprocessing steps, a file per family."""

from cvlesson.ops.steps import filters, fitted, intensity, size

__all__ = ["filters", "fitted", "intensity", "size"]

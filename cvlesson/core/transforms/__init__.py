"""Augmentations, a file per family. One that takes `draws` is random."""

from cvlesson.core.transforms import geometric, photometric

__all__ = ["geometric", "photometric"]

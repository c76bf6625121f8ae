"""Files and arrays in, rows out."""

from cvlesson.sources.loading import decode_images, from_arrays, levels_by_type, load, stream
from cvlesson.sources.reading import Loaded, Reading

__all__ = ["Loaded", "Reading", "decode_images", "from_arrays", "levels_by_type", "load", "stream"]

"""The bytes of an image file become pixels."""

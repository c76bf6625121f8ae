"""Recognises plain JPEG and PNG files, which need no turn, palette or transparency, from their first bytes.

Opening a small file with Pillow takes longer than decoding it, so these skip that.
"""

import struct

Plain = tuple[int, int, int]  # height, width, channels

_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
_START_OF_SCAN = 0xDA
_EXIF_OR_XMP = 0xE1
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_CHANNELS = {b"\x08\x00": 1, b"\x08\x02": 3}  # by bit depth and colour type
_UNPLAIN_CHUNKS = (b"tRNS", b"eXIf", b"acTL", b"iTXt", b"zTXt", b"Raw profile")


def plain_jpeg(data: bytes) -> Plain | None:
    if not data.startswith(b"\xff\xd8") or not data.endswith(b"\xff\xd9"):
        return None
    at, end, frame = 2, len(data) - 10, None
    while at < end and data[at] == 0xFF and 0xC0 <= (marker := data[at + 1]) < 0xFF and marker != _EXIF_OR_XMP:
        if marker == _START_OF_SCAN:
            return frame
        if 0xD0 <= marker <= 0xD9:  # these have no length
            return None
        if marker in _FRAME_MARKERS:
            bits, height, width, channels = struct.unpack_from(">BHHB", data, at + 4)
            if frame or bits != 8 or channels not in (1, 3):
                return None
            frame = height, width, channels
        at += 2 + (data[at + 2] << 8 | data[at + 3])
    return None


def plain_png(data: bytes) -> Plain | None:
    channels = _PNG_CHANNELS.get(data[24:26])
    if channels is None or not data.startswith(_PNG_START) or any(map(data.__contains__, _UNPLAIN_CHUNKS)):
        return None
    width, height = struct.unpack_from(">II", data, 16)
    return height, width, channels

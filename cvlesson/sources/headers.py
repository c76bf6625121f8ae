"""Recognises plain JPEG and PNG files, which have no palette, ink or transparency, from their first bytes.

Opening a small file with Pillow takes longer than decoding it, so these skip that. Anything unusual gives None.
"""

import struct

Plain = tuple[int, int, int, int]  # height, width, channels, EXIF orientation

_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
_START_OF_SCAN = 0xDA
_EXIF_OR_XMP = 0xE1
_ORIENTATION_TAG, _SHORT = 0x0112, 3
_BYTE_ORDERS = {b"Exif\0\0II*\0": "<", b"Exif\0\0MM\0*": ">"}
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_CHANNELS = {b"\x08\x00": 1, b"\x08\x02": 3}  # by bit depth and colour type
_UNPLAIN_CHUNKS = (b"tRNS", b"eXIf", b"acTL", b"iTXt", b"Raw profile")


def plain_jpeg(data: bytes) -> Plain | None:
    if not data.startswith(b"\xff\xd8") or not data.endswith(b"\xff\xd9"):
        return None
    at, end = 2, len(data) - 10
    frame = orientation = None
    while at < end and data[at] == 0xFF and 0xC0 <= (marker := data[at + 1]) < 0xFF:
        if marker == _START_OF_SCAN:
            return frame and (*frame, orientation or 1)
        following = at + 2 + (data[at + 2] << 8 | data[at + 3])
        if marker in _FRAME_MARKERS:
            bits, height, width, channels = struct.unpack_from(">BHHB", data, at + 4)
            if frame or bits != 8 or channels not in (1, 3):
                return None
            frame = height, width, channels
        elif marker == _EXIF_OR_XMP and orientation is None:
            segment = data[at + 4 : following]
            orientation = _exif_orientation(segment)
            if orientation is None and b"tiff:Orientation" in segment:
                return None
        elif 0xD0 <= marker <= 0xD9:  # these have no length
            return None
        at = following
    return None


def _exif_orientation(segment: bytes) -> int | None:
    order = _BYTE_ORDERS.get(segment[:10])
    if order is None:
        return None
    try:
        start = 6 + struct.unpack_from(f"{order}I", segment, 10)[0]
        for entry in range(struct.unpack_from(f"{order}H", segment, start)[0]):
            tag, kind = struct.unpack_from(f"{order}HH", segment, at := start + 2 + 12 * entry)
            if tag == _ORIENTATION_TAG:
                value = struct.unpack_from(order + ("H" if kind == _SHORT else "I"), segment, at + 8)[0]
                return value if 1 <= value <= 8 else 1
    except struct.error:  # Damaged metadata does not spoil the pixels.
        pass
    return None


def plain_png(data: bytes) -> Plain | None:
    channels = _PNG_CHANNELS.get(data[24:26])
    if channels is None or not data.startswith(_PNG_START) or any(map(data.__contains__, _UNPLAIN_CHUNKS)):
        return None
    width, height = struct.unpack_from(">II", data, 16)
    return height, width, channels, 1

"""Which files are images, by name or by their first bytes, and which of those cannot be decoded."""

import re
from pathlib import Path

JPEG_ENDINGS = (".jpg", ".jpeg", ".jpe", ".jfif")
_NETPBM_ENDINGS = (".pbm", ".pgm", ".ppm", ".pnm")
READ_ENDINGS = (*JPEG_ENDINGS, ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2", *_NETPBM_ENDINGS)
# Most of these start as a TIFF does, and would be read as their thumbnail.
RAW_ENDINGS = (".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw")
_UNREAD_BY_ENDING = {
    **dict.fromkeys((".heic", ".heif", ".hif"), "HEIC"),
    **dict.fromkeys(RAW_ENDINGS, "camera raw"),
    **dict.fromkeys((".dcm", ".dicom"), "DICOM"),
    **{ending: ending[1:].upper() for ending in (".jxl", ".psd", ".exr", ".tga", ".pcx", ".svg")},
}
UNREAD_ENDINGS = tuple(_UNREAD_BY_ENDING)
IMAGE_ENDINGS = (*READ_ENDINGS, *UNREAD_ENDINGS)
TO_CONVERT = "files must be converted to JPEG, PNG or TIFF"
HEAD_BYTES = 132

_TEXT_ENDINGS = (".txt", ".xml", ".json", ".csv", ".tsv", ".md")
_READ_MAGIC = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF....WEBP|BM....\0{4}|P[1-6]\s+[#\d]|....ftypavif|\0{3}\x0cjP",
    re.DOTALL,
)
_UNREAD_MAGIC = re.compile(rb"(?P<HEIC>....ftyp(hei[cxms]|hev[cx]|mif1))|(?P<DICOM>.{128}DICM)", re.DOTALL)


def starts_as_image(head: bytes) -> bool:
    return bool(_READ_MAGIC.match(head) or _UNREAD_MAGIC.match(head))


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_ENDINGS)


def is_image(root: Path, path: str) -> bool:
    """By its name, or where the name does not say, by its first bytes."""
    if is_image_name(path):
        return True
    if path.lower().endswith(_TEXT_ENDINGS):
        return False
    try:
        with (root / path).open("rb") as file:
            return starts_as_image(file.read(HEAD_BYTES))
    except OSError:
        return False


def why_unread(name: str, data: bytes) -> str:
    """For a file that no decoder knows."""
    match = _UNREAD_MAGIC.match(data)
    kind = match.lastgroup if match else _UNREAD_BY_ENDING.get(Path(name).suffix.lower())
    return f"{kind} {TO_CONVERT}" if kind else "not an image, or in a format that is not read"

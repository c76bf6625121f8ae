"""Which files are images, by name or by their first bytes, and which of those cannot be decoded."""

import re
from pathlib import Path

HEIC_EXTENSIONS = (".heic", ".heif", ".hif")
# Most of these start as a TIFF does, and would be read as their thumbnail.
RAW_EXTENSIONS = (".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".orf", ".raf", ".rw2", ".pef", ".srw")
UNREAD_FORMATS = {
    **dict.fromkeys(RAW_EXTENSIONS, "camera raw"),
    **dict.fromkeys((".dcm", ".dicom"), "DICOM"),
    **{extension: extension[1:].upper() for extension in (".jxl", ".psd", ".exr", ".tga", ".pcx", ".svg")},
}
IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2"),
    *(".pbm", ".pgm", ".ppm", ".pnm", *HEIC_EXTENSIONS, *UNREAD_FORMATS),
)
MISSING = "missing file"
TO_CONVERT = "files must be converted to JPEG, PNG or TIFF"
NEEDS_HEIC = f'without the heic extra, which pip install ".[heic]" adds, HEIC {TO_CONVERT}'
HEAD_BYTES = 132

_TEXT_EXTENSIONS = (".txt", ".xml", ".json", ".csv", ".tsv", ".md")
_READ_MAGIC = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF....WEBP|BM....\0{4}|P[1-6]\s+[#\d]|....ftypavif|\0{3}\x0cjP",
    re.DOTALL,
)
HEIC_MAGIC = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|mif1(?!.{,24}avif))", re.DOTALL)
_DICOM_MAGIC = re.compile(rb".{128}DICM", re.DOTALL)


def starts_as_image(head: bytes) -> bool:
    return any(magic.match(head) for magic in (_READ_MAGIC, HEIC_MAGIC, _DICOM_MAGIC))


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_EXTENSIONS)


def is_image(root: Path, path: str) -> bool:
    """By its name, or where the name does not say, by its first bytes."""
    if is_image_name(path):
        return True
    if path.lower().endswith(_TEXT_EXTENSIONS):
        return False
    try:
        with (root / path).open("rb") as file:
            return starts_as_image(file.read(HEAD_BYTES))
    except OSError:
        return False


def why_unread(name: str, data: bytes) -> str:
    """For a file that no decoder knows."""
    kind = "DICOM" if _DICOM_MAGIC.match(data) else UNREAD_FORMATS.get(Path(name).suffix.lower())
    return f"{kind} {TO_CONVERT}" if kind else "not an image, or in a format that is not read"

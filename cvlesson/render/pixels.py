"""Pictures as image files: one for a page, or a sheet of many."""

import io
import textwrap
from collections.abc import Sequence
from itertools import accumulate, batched

from PIL import Image, ImageDraw, ImageFont, ImageOps

from cvlesson.render.blocks import Block, Chart, Gallery, Picture
from cvlesson.render.formatting import printable_lines
from cvlesson.utils.arrays import Array, Size

TINY = 96  # pixels a side, up to which a picture is stored without loss and enlarged without smoothing
FEW_COLOURS = 16  # a mask or a drawing, which JPEG would smear
JPEG_QUALITY = 80
_TILE, _GAP, _LINE, _SHEET_WIDTH = 192, 14, 17, 1600
_EXACT_PIXELS = 32 * 32  # up to which a picture loses nothing, even among hundreds
_TEXT_WIDTH = 110  # characters


def is_tiny(pixels: Array) -> bool:
    return max(pixels.shape[:2]) <= TINY


def encoded(pixels: Array, longest_side: int, webp_quality: int = 0) -> tuple[str, bytes]:
    """The media type and content of a small file. WebP is for hundreds on a page."""
    image = _image(pixels)
    lossless = is_tiny(pixels) or image.getcolors(FEW_COLOURS) is not None
    image = image.resize(Size(*image.size).within(longest_side))
    if webp_quality and not (lossless and image.width * image.height <= _EXACT_PIXELS):
        return "image/webp", _saved(image, "WEBP", quality=webp_quality)
    if lossless:
        return "image/png", _saved(image, "PNG")
    return "image/jpeg", _saved(image, "JPEG", quality=JPEG_QUALITY)


def sheet(blocks: Sequence[Block]) -> bytes:
    """The galleries and charts among the blocks, one below the other, as a PNG."""
    rows: list[Sequence[Image.Image]] = []
    for block in blocks:
        if isinstance(block, Chart) and block.kind != "matrix":
            from cvlesson.render import charts  # Matplotlib is slow to import

            rows += [[_words(block.title)], [Image.open(io.BytesIO(charts.png(block)))], [_words(block.caption)]]
        elif isinstance(block, Gallery):
            rows.append([_words(block.title)])
            for name, pictures in block.strips:
                tiles = [_tile(picture) for picture in pictures]
                across = _SHEET_WIDTH // max((tile.width + _GAP for tile in tiles), default=1)
                rows += [[_words(name)], *batched(tiles, max(1, across), strict=False)]
            rows.append([_words(block.caption)])
    return _saved(ImageOps.expand(_laid_out(rows, _GAP), _GAP, "white"), "PNG")


def _laid_out(rows: Sequence[Sequence[Image.Image]], gap: int) -> Image.Image:
    """Each row from left to right, below the one before. An empty line of text takes no room."""
    places, top = [], 0
    for row in rows:
        lefts = accumulate((part.width + gap for part in row), initial=0)
        places += [(part, left, top) for part, left in zip(row, lefts, strict=False)]
        if height := max(part.height for part in row):
            top += height + gap // 2
    page = Image.new("RGB", (max((left + part.width for part, left, _ in places), default=0), top), "white")
    for part, left, top in places:
        page.paste(part, (left, top))
    return page


def _tile(picture: Picture) -> Image.Image:
    """A picture above its label; a small one is enlarged by a whole factor."""
    zoom = max(1, _TILE // max(picture.pixels.shape[:2]))
    image = _image(picture.pixels.repeat(zoom, 0).repeat(zoom, 1))
    image = image.resize(Size(*image.size).within(min(2 * _TILE, _TILE * max(image.size) // image.height)))
    image = ImageOps.expand(image, 1, "silver")  # so that a white picture has an edge
    return _laid_out([[image], [_words(picture.label)], [_words(picture.caption)]], 0)


def _words(text: str) -> Image.Image:
    lines = [piece for line in printable_lines(text) for piece in textwrap.wrap(line, _TEXT_WIDTH)]
    font = ImageFont.load_default(13)
    image = Image.new("RGB", (int(max(map(font.getlength, lines), default=0)) + 1, _LINE * len(lines)), "white")
    for number, line in enumerate(lines):
        ImageDraw.Draw(image).text((0, number * _LINE), line, "black", font)
    return image


def _image(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _saved(image: Image.Image, form: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()

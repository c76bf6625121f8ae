"""Pictures as image files: one for a page, or a sheet of many."""

import io
import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

from cvlesson.render.blocks import Block, Chart, Gallery, Picture
from cvlesson.render.formatting import printable, printable_lines
from cvlesson.utils.arrays import Array, Size

TINY = 96  # pixels a side, up to which a picture is stored without loss and enlarged without smoothing
FEW_COLOURS = 16  # a mask or a drawing, which JPEG would smear
JPEG_QUALITY = 80
_TILE, _GAP, _LINE, _SHEET_WIDTH = 192, 14, 17, 1600
_TEXT_WIDTH = 110  # characters


def is_tiny(pixels: Array) -> bool:
    return max(pixels.shape[:2]) <= TINY


def encoded(pixels: Array, longest_side: int) -> tuple[str, bytes]:
    """The media type and content of a small file."""
    image = _image(pixels)
    lossless = is_tiny(pixels) or image.getcolors(FEW_COLOURS) is not None
    image = image.resize(Size(*image.size).within(longest_side))
    if lossless:
        return "image/png", _saved(image, "PNG")
    return "image/jpeg", _saved(image, "JPEG", quality=JPEG_QUALITY)


def sheet(blocks: Sequence[Block]) -> bytes:
    """The galleries and charts among the blocks, one below the other, as a PNG."""
    rows: list[list[Image.Image]] = []
    for block in blocks:
        if isinstance(block, Gallery):
            body = []
            for name, pictures in block.strips:
                body += [*_paragraph(name), *_wrapped([_tile(picture) for picture in pictures])]
        elif isinstance(block, Chart):
            from cvlesson.render import charts

            body = [[Image.open(io.BytesIO(charts.png(block)))]]
        else:
            continue
        rows += [*_paragraph(block.title), *body, *_paragraph(block.caption)]
    heights = [max(part.height for part in row) + _GAP // 2 for row in rows]
    width = max((sum(part.width + _GAP for part in row) for row in rows), default=0)
    page = Image.new("RGB", (width + _GAP, sum(heights) + 2 * _GAP), "white")
    top = _GAP
    for row, height in zip(rows, heights, strict=True):
        left = _GAP
        for part in row:
            page.paste(part, (left, top))
            left += part.width + _GAP
        top += height
    return _saved(page, "PNG")


def _paragraph(text: str) -> list[list[Image.Image]]:
    return [[_words(*textwrap.wrap(printable(text), _TEXT_WIDTH))]] if text.strip() else []


def _wrapped(tiles: Sequence[Image.Image]) -> list[list[Image.Image]]:
    across = max(1, _SHEET_WIDTH // max((tile.width + _GAP for tile in tiles), default=1))
    return [list(tiles[first : first + across]) for first in range(0, len(tiles), across)]


def _tile(picture: Picture) -> Image.Image:
    """A picture above its label; a small one is enlarged by a whole factor."""
    zoom = max(1, _TILE // max(picture.pixels.shape[:2]))
    image = _image(picture.pixels.repeat(zoom, 0).repeat(zoom, 1))
    image = image.resize(Size(*image.size).within(min(2 * _TILE, _TILE * max(image.size) // image.height)))
    image = ImageOps.expand(image, 1, "silver")  # so that a white picture has an edge
    label = _words(*filter(None, printable_lines(f"{picture.label}\n{picture.caption}")))
    tile = Image.new("RGB", (max(image.width, label.width), image.height + label.height), "white")
    tile.paste(image)
    tile.paste(label, (0, image.height))
    return tile


def _words(*lines: str) -> Image.Image:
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

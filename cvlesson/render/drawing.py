"""Pictures and histograms as lines of text."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from rich.color import Color
from rich.style import Style
from rich.text import Text

from cvlesson.render.blocks import Chart, Picture
from cvlesson.render.formatting import printable, printable_lines
from cvlesson.utils.arrays import Array

RAMP = " .:-=+*#%@"
GAP = 3  # columns between two pictures
MOST_EXACT = 64  # pixels a side that still get a character each
ENLARGED = 24  # in colour, smaller pictures are enlarged by a whole factor up to this side
HISTOGRAM_BARS, HISTOGRAM_LINES = 64, 5

Drawing = list[Text]


def exact(pictures: Sequence[Picture], width: int, *, colour: bool = False) -> Drawing:
    """Labelled pictures side by side, on as many rows as they need. Large ones are shrunk to fit two a row."""
    label_lines = max((len(_words(picture.label)) for picture in pictures), default=0)
    rows: list[list[Drawing]] = []
    for picture in pictures:
        pixels, side = picture.pixels, max(picture.pixels.shape[:2])
        if picture.chars and not colour:
            body = [Text(printable(line)) for line in picture.chars]
        elif side > min(MOST_EXACT, width):
            body = _sketch(pixels, min(MOST_EXACT, (width - GAP) // 2), colour)
        elif colour:
            # Enlarged as far as keeps the strip on one row.
            zoom = max(1, min(ENLARGED, (width + GAP) // len(pictures) - GAP) // side)
            body = _half_blocks(pixels.repeat(zoom, 0).repeat(zoom, 1))
        else:
            body = _ramp(pixels)
        label = _words(picture.label)
        figure = [*label, *[Text()] * (label_lines - len(label)), *body, *_words(picture.caption)]
        if not rows or sum(_width(each) + GAP for each in rows[-1]) + _width(figure) > width:
            rows.append([])
        rows[-1].append(figure)
    return [line for row in rows for line in _side_by_side(row)]


def sketches(pictures: Sequence[Picture], width: int, *, colour: bool = False) -> Drawing:
    """The first four pictures, shrunk to fit one row."""
    return _side_by_side([_sketch(each.pixels, width // 4 - GAP, colour) for each in pictures[:4]])


def histogram(chart: Chart, width: int) -> Drawing:
    """Columns of #, with | at the threshold and the range of values underneath."""
    counts = np.array(chart.values, float)
    merged = -(-len(counts) // max(1, min(HISTOGRAM_BARS, width - len(chart.marked))))
    # Bars start anew at a threshold, so that none holds values from both of its sides.
    sides = np.split(counts, list(chart.marked))
    bars = [[side[first : first + merged].mean() for first in range(0, len(side), merged)] for side in sides]
    tallest = max(max(side, default=0) for side in bars) or 1
    lines = [
        "|".join("".join(_bar(bar / tallest * HISTOGRAM_LINES - line) for bar in side) for side in bars)
        for line in reversed(range(HISTOGRAM_LINES))
    ]
    edges = chart.positions or (0, len(counts))
    low, high = f"{edges[0]:.4g}", f"{edges[-1]:.4g}"
    scale = low + f" {chart.across} ".center(len(lines[0]) - len(low) - len(high), "-") + high
    return [Text(line) for line in (*lines, scale)]


def _bar(height: float) -> str:
    """The part of a bar that lies within one line."""
    return "#" if height >= 0.5 else "." if height > 0 else " "


def _ramp(pixels: Array) -> Drawing:
    """A character a pixel: the value v prints as character ⌊10v / 256⌋."""
    grey = pixels[..., 0].astype(int) if pixels.shape[2] == 1 else pixels @ np.array([299, 587, 114]) // 1000
    return [Text("".join(RAMP[index] for index in line)) for line in (grey * len(RAMP) // 256).tolist()]


def _half_blocks(pixels: Array) -> Drawing:
    """A coloured character for two pixels, one above the other."""
    rgb = np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    colours = [[Color.from_rgb(*pixel) for pixel in line] for line in rgb.tolist()]
    return [
        Text.assemble(*(("▀", Style(color=upper, bgcolor=lower)) for upper, lower in zip_longest(above, below)))
        for above, below in zip_longest(colours[::2], colours[1::2], fillvalue=())
    ]


def _sketch(pixels: Array, width: int, colour: bool) -> Drawing:
    """Shrunk by averaging whole blocks. A character is about twice as tall as wide."""
    factor = -(-max(pixels.shape[:2]) // max(1, width))
    for axis, step in enumerate((factor if colour else 2 * factor, factor)):
        starts = np.arange(0, pixels.shape[axis], step)
        sizes = np.diff(starts, append=pixels.shape[axis]).reshape(-1, *[1] * (2 - axis))
        pixels = np.add.reduceat(pixels, starts, axis, int) // sizes
    return _half_blocks(pixels) if colour else _ramp(pixels)


def _words(text: str) -> Drawing:
    return [Text(line) for line in printable_lines(text)] if text else []


def _side_by_side(drawings: Sequence[Drawing]) -> Drawing:
    widths = [_width(drawing) + GAP for drawing in drawings]
    joined = []
    for lines in zip_longest(*drawings, fillvalue=Text()):
        padded = [piece for n, line in enumerate(lines) for piece in (line, " " * (widths[n] - line.cell_len))]
        joined.append(Text.assemble(*padded[:-1]))
    return joined


def _width(drawing: Drawing) -> int:
    return max(line.cell_len for line in drawing)

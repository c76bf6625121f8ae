"""Pictures of the threshold rule at work, each in colour and as characters."""

import numpy as np

from cvlesson.render.blocks import Picture
from cvlesson.utils import imaging
from cvlesson.utils.arrays import Array

LIT, BOX, BLOCK = (255, 176, 0), (0, 200, 255), (240, 240, 240)  # amber and cyan differ in every colour vision
_UNLIT_RAMP = " ..::::---"  # the usual ramp, but fainter, so that lit pixels stand out


def box_of(mask: Array) -> tuple[int, int, int, int]:
    """The top, left, height and width that hold an H×W mask."""
    top, left, height, width = imaging.boxes(mask[None, :, :, None])[0].tolist()
    return top, left, height, width


def shape_text(mask: Array) -> str:
    _, _, height, width = box_of(mask)
    return f"{width} wide, {height} tall"


def square(picture: Picture, caption: str = "") -> Picture:
    """With two characters a pixel. A character is twice as tall as wide, so one would make a wide block look tall."""
    ramp = np.array([character * 2 for character in " .:-=+*#%@"])
    cells = ramp[picture.pixels[..., 0].astype(int) * len(ramp) // 256]
    return picture._replace(caption=caption, chars=["".join(line) for line in cells.tolist()])


def block(label: str, mask: Array, caption: str) -> Picture:
    pixels = np.where(mask[..., None], BLOCK, (60, 60, 60)).astype(np.uint8)
    return Picture(label, pixels, caption, ["".join(line) for line in np.where(mask, "##", ". ").tolist()])


def lit(picture: Picture, mask: Array, caption: str) -> Picture:
    """The image with its lit pixels marked."""
    faint = np.array(list(_UNLIT_RAMP))[picture.pixels[..., 0].astype(int) * len(_UNLIT_RAMP) // 256]
    chars = ["".join(line) for line in np.where(mask, "#", faint).tolist()]
    return Picture(picture.label, np.where(mask[..., None], LIT, picture.pixels).astype(np.uint8), caption, chars)


def boxed(picture: Picture, mask: Array, caption: str, zoom: int = 2) -> Picture:
    """The lit pixels, and a line round their box."""
    pixels = lit(picture, mask, caption).pixels.repeat(zoom, 0).repeat(zoom, 1)
    cells = np.pad(np.where(mask.repeat(2, axis=1), "#", np.tile([".", " "], mask.shape[1])), 1, constant_values=" ")
    if mask.any():
        top, left, height, width = box_of(mask)
        first_row, last_row = max(0, top * zoom - 1), min(len(pixels) - 1, (top + height) * zoom)
        first_column, last_column = max(0, left * zoom - 1), min(pixels.shape[1] - 1, (left + width) * zoom)
        pixels[[first_row, last_row], first_column : last_column + 1] = BOX
        pixels[first_row : last_row + 1, [first_column, last_column]] = BOX

        rows, columns = [top, top + height + 1], [2 * left, 2 * (left + width) + 1]
        cells[rows, columns[0] : columns[1]] = "-"
        cells[rows[0] : rows[1], columns] = "|"
        cells[np.ix_(rows, columns)] = "+"
    return Picture(picture.label, pixels, caption, ["".join(line) for line in cells.tolist()])


def level_with_box(picture: Picture) -> Picture:
    """With a blank line above, so that its rows line up with those of a boxed picture."""
    return picture._replace(chars=["", *picture.chars, ""])

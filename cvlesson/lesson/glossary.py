"""The lesson's terms in a beginner's words, and the phrases that several chapters share."""

import math

from cvlesson.ops.registry import Kind, find

TASK = (
    "Each image holds one block that is a little brighter than its background, and is either wide or tall. That right "
    "answer is the image's label."
)
REPRESENTATIONS = {
    "raw": "keeps the pixel value, 0 to 255",
    "scale": "divides it by 255",
    "norm": "subtracts the image's own mean and divides by its standard deviation",
}
PROBES = {
    "threshold": (
        "The threshold rule lights every pixel at or above a threshold, draws a box round them, and predicts wide if "
        "the box is wider than tall."
    ),
    "mean": (
        "The mean image averages each label's training images, and picks the average that differs least from a new "
        "image, pixel by pixel."
    ),
    "nearest": "Nearest neighbour stores the training images, and predicts the label of the most similar one.",
}
HEADERS = {"repr": "representation", "probe": "classifier"}
INTERVAL = "The true difference very likely lies within the 95% interval."
WHY_MEANS_FAIL = (
    "Blocks lie in different places, so averaging smears each kind into a faint blur, and most of the shape is erased. "
    "Which blur is nearer depends largely on where a block happens to lie."
)
_PROBE_NAMES = {"threshold": "threshold rule", "mean": "mean image", "nearest": "nearest neighbour"}
_TRANSFORMS = {
    "shift": "moves one pixel down and one right",
    "hflip": "mirrors left to right",
    "vflip": "mirrors top to bottom",
    "rot90": "turns a quarter clockwise",
    "brightness": "adds 25 to every pixel",
}
_VERDICTS = {"helps": "a clear gain", "hurts": "a clear loss", "cannot-tell": "which may be luck"}


def probe_name(text: str) -> str:
    return _PROBE_NAMES.get(text, f"classifier {text}")


def meaning(kind: Kind, text: str) -> str:
    """To stand inside a sentence. Where the lesson has no words for an operation, it is the operation's own summary."""
    if kind == "transform" and text in _TRANSFORMS:
        return _TRANSFORMS[text]
    summary = find(kind, text.split(":")[0].split("/")[0].strip().lower()).summary.rstrip(".") or "not described"
    return summary[0].lower() + summary[1:] if summary.split()[0].istitle() else summary


def probe_meaning(text: str) -> str:
    return PROBES.get(text) or f"The classifier {text}: {meaning('probe', text)}."


def threshold_text(value: float) -> str:
    return f"{value:.2f}".removesuffix(".00")


def direction(before: float, after: float) -> int:
    """1 for a rise, -1 for a fall, and 0 where the printed digits would show neither."""
    if f"{before:.4f}" == f"{after:.4f}" or math.isclose(before, after):
        return 0
    return 1 if after > before else -1


def movement(before: float, after: float, verdict: str | None = None) -> str:
    """How a score moved and, given the verdict from its table, whether that is clear."""
    if not direction(before, after):
        return f"stays at {before:.4f}"
    moved = f"{'rises' if after > before else 'falls'} from {before:.4f} to {after:.4f}"
    return f"{moved}, {_VERDICTS[verdict]}" if verdict else moved

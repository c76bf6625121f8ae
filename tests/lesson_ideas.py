"""The thirteen ideas that the lesson must get across, each as the key words that state it. Snapshots hold the rest."""

IDEAS = {
    "a pixel is a measurement": ["measurement of light", "neighbours", "other light"],
    "channels": ["144 numbers", "channel", "432 numbers"],
    "the task": ["wide or tall", "on purpose", "near the centre"],
    "baselines": ["floor", "shape is erased", "near the baseline"],
    "scale is a change of units": ["change of units"],
    "why norm helps": ["dark and bright", "means the same", "comes from the representation"],
    "choose on validation": ["read test once"],
    "a turn breaks the label": ["swaps width and height", "over the edge"],
    "no list suits every task": ["suits every task", "would be harmless"],
    "broken labels cost": ["worse than no copies", "corrected", "better than no copies"],
    "the gain is small and shrinks": ["procedure that learns", "slices differ", "shrink"],
    "augment after splitting": ["split first", "leak"],
    "the rule knew the task": ["knew the task"],
}


def missing_from(text):
    prose = " ".join(text.split())
    return {idea: absent for idea, phrases in IDEAS.items() if (absent := [p for p in phrases if p not in prose])}

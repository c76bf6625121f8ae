"""The lesson in plain loops, with no library: an oracle for the engine, and the peer that it is timed against.

usage: python plain_lesson.py [SEED]
"""

import hashlib
import json
import math
import sys

SIDE, COUNT, MODULUS = 12, 400, 2**32


def stream(start):
    x = (start ^ (start >> 16)) * 2246822507 % MODULUS
    x = (x ^ (x >> 13)) * 3266489909 % MODULUS
    state = x ^ (x >> 16)
    while True:
        state = (state * 1664525 + 1013904223) % MODULUS
        yield state / MODULUS


def make_image(start):
    u = stream(start).__next__
    background, contrast = 30 + int(70 * u()), 20 + int(36 * u())
    height = width = 2 + int(5 * u())
    while width == height:
        width = 2 + int(5 * u())
    top = int((u() + u() + u()) / 3 * (13 - height))
    left = int((u() + u() + u()) / 3 * (13 - width))
    image = []
    for y in range(SIDE):
        row = []
        for x in range(SIDE):
            inside = top <= y < top + height and left <= x < left + width
            row.append(min(255, max(0, background + contrast * inside + int(61 * u()) - 30)))
        image.append(row)
    return image, (top, left, height, width)


def make_images(seed):
    order, u = list(range(COUNT)), stream(seed + 40000).__next__
    for i in range(COUNT - 1, 0, -1):
        j = int(u() * (i + 1))
        order[i], order[j] = order[j], order[i]
    return [make_image(seed + 700000 + number) for number in order]


def label(box):
    return int(box[3] > box[2])


def values(image):
    return [value for row in image for value in row]


def norm(image):
    flat = values(image)
    mean = sum(flat) / len(flat)
    deviation = math.sqrt(sum((value - mean) ** 2 for value in flat) / len(flat))
    return [[(value - mean) / deviation for value in row] for row in image]


def pooled(image):
    z = norm(image)
    steps = range(0, SIDE, 2)
    return [(z[y][x] + z[y][x + 1] + z[y + 1][x] + z[y + 1][x + 1]) / 4 for y in steps for x in steps]


def distance(a, b):
    return sum((x - y) ** 2 for x, y in zip(a, b, strict=True))


def threshold_rule(image, level):
    bright = [(y, x) for y in range(SIDE) for x in range(SIDE) if image[y][x] >= level]
    if not bright:
        return 0
    ys, xs = zip(*bright, strict=True)
    return int(max(xs) - min(xs) > max(ys) - min(ys))


def score(answer, examples):
    return sum(answer(features) == truth for features, truth in examples) / len(examples)


def nearest(store):
    return lambda features: min(store, key=lambda kept: distance(kept[0], features))[1]


def shift(image, box):
    ordered = sorted(values(image))
    median = (ordered[71] + ordered[72]) / 2
    top, left, height, width = box
    moved = [[median] * SIDE] + [[median, *row[:-1]] for row in image[:-1]]
    return moved, (top + 1, left + 1, min(height, SIDE - top - 1), min(width, SIDE - left - 1))


TRANSFORMS = {
    "shift": shift,
    "hflip": lambda image, b: ([row[::-1] for row in image], (b[0], SIDE - b[1] - b[3], b[2], b[3])),
    "vflip": lambda image, b: (image[::-1], (SIDE - b[0] - b[2], b[1], b[2], b[3])),
    "rot90": lambda image, b: (
        [list(row) for row in zip(*image[::-1], strict=True)],
        (b[1], SIDE - b[0] - b[2], b[3], b[2]),
    ),
    "brightness": lambda image, box: ([[min(255, value + 25) for value in row] for row in image], box),
}
REPRESENTATIONS = {
    "raw": (lambda image: image, [100 + 10 * k for k in range(9)]),
    "scale": (lambda image: [[v / 255 for v in row] for row in image], [(100 + 10 * k) / 255 for k in range(9)]),
    "norm": (norm, [0.6 + 0.15 * k for k in range(9)]),
}


def drawing(image):
    return ["".join(" .:-=+*#%@"[min(255, max(0, int(value))) * 10 // 256] for value in row) for row in image]


def accuracy(data, represent, levels):
    examples = [(represent(image), label(box)) for image, box in data]
    train, validation, test = examples[:160], examples[160:240], examples[240:]
    means = []
    for wanted in (0, 1):
        members = [values(image) for image, truth in train if truth == wanted]
        means.append(([sum(column) / len(members) for column in zip(*members, strict=True)], wanted))
    level = max(levels, key=lambda level: score(lambda image: threshold_rule(image, level), validation))
    return {
        "chosen_threshold": f"{level:.2f}",
        "mean": f"{score(lambda image: nearest(means)(values(image)), test):.4f}",
        "threshold": f"{score(lambda image: threshold_rule(image, level), test):.4f}",
    }


def slices(data, test, setup):
    found = {}
    for number in (1, 2):
        originals = data[40 * (number - 1) : 40 * number]
        store = [(pooled(image), label(box)) for image, box in originals]
        for name in [] if setup == "none" else setup.removesuffix(":relabel").split("+"):
            for image, box in originals:
                moved, moved_box = TRANSFORMS[name](image, box)
                store.append((pooled(moved), label(moved_box if setup.endswith(":relabel") else box)))
        found |= {"examples": str(len(store)), f"slice_{number}": f"{score(nearest(store), test):.4f}"}
    return found


def lesson(seed):
    data = make_images(seed)
    image, box = data[0]
    means = [sum(values(image)) / SIDE**2 for image, _ in data]
    test = [(pooled(image), label(box)) for image, box in data[240:]]
    wide = sum(truth for _, truth in test)
    return {
        "pixels_sha256": hashlib.sha256(bytes(v for image, _ in data for v in values(image))).hexdigest(),
        "first_box": list(box),
        "first_label": label(box),
        "drawing_raw": drawing(image),
        "drawing_norm": drawing([[(z + 2) * 51 for z in row] for row in norm(image)]),
        "image_means": [f"{min(means):.1f}", f"{max(means):.1f}"],
        "majority": f"{max(wide, 160 - wide) / 160:.4f}",
        "accuracy": {name: accuracy(data, *how) for name, how in REPRESENTATIONS.items()},
        "broken": {
            name: sum(label(move(image, box)[1]) != label(box) for image, box in data[:160])
            for name, move in TRANSFORMS.items()
        },
        "slices": {s: slices(data, test, s) for s in ("none", "shift", "hflip+vflip", "rot90", "rot90:relabel")},
    }


if __name__ == "__main__":
    print(json.dumps(lesson(int(sys.argv[1]) if sys.argv[1:] else 20260218), indent=1))

"""Measures same-source grouping: re-shots found, false links, effect on a score, time and memory.

OPENBLAS_NUM_THREADS=1 python benchmarks/grouping.py FASHION_MNIST_FOLDER [MORE.npz ...] [--only PART]

Each NPZ file holds bytes x_train and x_test (N×H×W×C) and labels y_train and y_test.
"""

import argparse
import gzip
import time
import tracemalloc
from pathlib import Path

import cv2
import numpy as np

from cvlesson.core.neighbours import nearest_rows
from cvlesson.core.similarity import find_groups
from cvlesson.core.steps.intensity import norm

MILD = {"noise": (2, 5), "quality": (75, 95)}
HARSH = {"noise": (14, 15), "quality": (30, 40)}


def as_bytes(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def recompressed(image, quality=60):
    packed = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(packed, cv2.IMREAD_UNCHANGED).reshape(image.shape)


def rescaled(image, factor):
    small = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, image.shape[1::-1]).reshape(image.shape)


def shoot(image, rng, noise=(2, 15), quality=(30, 95), pixels=0, drift=0.0, degrees=0.0):
    height, width = image.shape[:2]
    pose = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-degrees, degrees), 1)
    pose[:, 2] += rng.integers(-pixels, pixels + 1, 2) + rng.uniform(-drift, drift, 2)
    moved = cv2.warpAffine(image.astype(np.float32), pose, (width, height), borderMode=cv2.BORDER_REPLICATE)
    exposed = moved * rng.uniform(0.6, 1.3) + rng.uniform(-20, 30) + rng.normal(0, rng.uniform(*noise), moved.shape)
    return recompressed(as_bytes(exposed), int(rng.integers(*quality))).reshape(image.shape)


def textures(count, rng):
    """Brushed surfaces under one vignette: grain, streaks and blotches."""

    def layer(across, down):
        values = cv2.GaussianBlur(rng.normal(size=(64, 64)), (0, 0), across, sigmaY=down)
        return values / values.std()

    light = 120 - 50 * np.linspace(-1, 1, 64) ** 4
    surfaces = [light + 6 * layer(0.6, 0.6) + 8 * layer(0.7, 8) + 5 * layer(5, 5) for _ in range(count)]
    return as_bytes(surfaces)[..., None]


def shapes(count, rng):
    """Discs, squares and triangles of six sizes, with little noise."""
    images = np.full((count, 32, 32, 1), 20, np.uint8)
    for number, image in enumerate(images):
        centre, size = rng.integers(10, 22, 2), int(rng.integers(4, 10))
        if number % 3 == 0:
            cv2.circle(image, centre.tolist(), size, 220, -1)
        else:
            corners = [[0, -1], [1, 1], [-1, 1]] if number % 3 == 1 else [[-1, -1], [1, -1], [1, 1], [-1, 1]]
            cv2.fillPoly(image, [centre + size * np.array(corners)], 220)
    return as_bytes(images + rng.normal(0, 3, images.shape)), np.arange(count) % 3


def dials(count, rng):
    """One face, with a needle at any angle."""
    turns = rng.random(count)
    images = []
    for angle in 2 * np.pi * turns:
        face = cv2.circle(np.full((128, 128), 200, np.uint8), (64, 64), 58, 40, 4)
        cv2.line(face, (64, 64), (int(64 + 50 * np.cos(angle)), int(64 + 50 * np.sin(angle))), 30, 6, cv2.LINE_AA)
        images.append(cv2.resize(face, (32, 32), interpolation=cv2.INTER_AREA) + rng.normal(0, 4, (32, 32)))
    return as_bytes(images)[..., None], (turns * 10).astype(int)


def score(images, labels, groups, splits=10):
    """Mean accuracy of one nearest neighbour on `norm`, over 60/20/20 splits by group."""
    values, scores = norm(images), []
    for seed in range(splits):
        place = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] / (groups.max() + 1)
        train, test = place < 0.6, place >= 0.8
        scores.append(np.mean(labels[train][nearest_rows(values[train], values[test])[:, 0]] == labels[test]))
    return np.mean(scores)


def links(images):
    return len(images) - 1 - find_groups(images).max()


def report_reshots(sets, rng):
    fashion = sets["fashion"][0]
    cases = [
        ("fashion, mixed", fashion[:300], 5, {}),
        ("fashion, mild", fashion[:300], 5, MILD),
        ("fashion, harsh", fashion[:300], 5, HARSH),
        ("fashion", fashion[:300], 2, {}),
        ("fashion", fashion[:300], 20, {}),
        ("fashion", fashion[:30], 5, {}),
        ("fashion", fashion[:3000], 5, {}),
        ("fashion, moved a pixel", fashion[:300], 5, {"pixels": 1}),
        ("fashion, moved a pixel, harsh", fashion[:300], 5, {"pixels": 1, **HARSH}),
        ("fashion, moved by fractions", fashion[:300], 5, {"drift": 1}),
        ("fashion, moved 3 pixels", fashion[:300], 5, {"pixels": 3}),
        ("fashion, turned 10 degrees", fashion[:300], 5, {"degrees": 10}),
        ("textures, moved and turned", textures(200, rng), 6, {"drift": 2, "degrees": 2}),
        ("digits", sets["digits"][0][:300], 5, {}),
        ("dials", sets["dials"][0][:30], 5, MILD),
    ]
    others = [name for name in sets if name not in ("fashion", "digits", "shapes", "dials")]
    cases += [(f"{name}, moved a pixel", sets[name][0][:300], 5, {"pixels": 1}) for name in others]
    print(f"{'re-shots, random labels':32} sources shots  groups  ungrouped  grouped  by true source")
    for name, originals, shots, settings in cases:
        sources = rng.permutation(np.repeat(np.arange(len(originals)), shots))
        images = np.array([shoot(originals[source], rng, **settings) for source in sources])
        labels = rng.permutation(len(originals))[sources] % 2
        groups = find_groups(images)
        scores = [score(images, labels, by) for by in (np.arange(len(images)), groups, sources)]
        print(f"{name:32} {len(originals):7} {shots:5} {groups.max() + 1:7}", *(f"{value:9.3f}" for value in scores))


def report_copies(sets, rng):
    edits = {
        "JPEG 60": recompressed,
        "brighter": lambda image: as_bytes(image * 1.2 + 15),
        "darker": lambda image: as_bytes(image * 0.8),
        "3/4 size": lambda image: rescaled(image, 0.75),
        "1/2 size": lambda image: rescaled(image, 0.5),
    }
    print("share found of 10 copies among 500 images, in 5 draws:", *edits, sep="  ")
    for name, (images, _) in sets.items():
        draws = [rng.choice(images, 500, replace=False) for _ in range(5)]
        shares = []
        for edit in edits.values():
            groups = np.array([find_groups(np.array([*drawn, *map(edit, drawn[:10])])) for drawn in draws])
            shares.append(np.mean(groups[:, :10] == groups[:, 500:]))
        print(f"{name:10}", *(f"{share:6.2f}" for share in shares))


def report_clean(sets, rng):
    print("as they are  images  links  points moved   of 50 draws of 30, 100 and 500 images, those with a link")
    for name, (images, labels) in sets.items():
        images, labels = images[:10_000], labels[:10_000]
        groups = find_groups(images)
        moved = 100 * (score(images, labels, groups, 20) - score(images, labels, np.arange(len(images)), 20))
        linked = [sum(links(rng.choice(images, n, replace=False)) > 0 for _ in range(50)) for n in (30, 100, 500)]
        print(f"{name:11} {len(images):7} {len(images) - 1 - groups.max():6} {moved:+13.2f}  ", *linked)


def report_speed(sets, rng):
    fashion = sets["fashion"][0]
    turned = [np.rot90(side, turns, (1, 2)) for side in (fashion, fashion[:, :, ::-1]) for turns in range(4)]
    for name, make in {
        "fashion": lambda: fashion[:3000],
        "fashion, all": lambda: fashion,
        "one image with noise": lambda: fashion[0] // 2 + rng.integers(0, 9, fashion.shape, np.uint8),
        "turned, mirrored, inverted": lambda: np.concatenate([*turned, ~turned[0], ~turned[1]]),
    }.items():
        images = make()
        wall, cpu = time.perf_counter(), time.process_time()
        found = links(images)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{name:27} {len(images):7} images {found:6} links {wall:6.2f} s, {cpu:6.2f} s of CPU")
    tracemalloc.start()
    find_groups(fashion)
    print(f"peak extra memory on {len(fashion)} images: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()


def load(fashion_folder, archives):
    from sklearn.datasets import load_digits

    def idx(kind, header):
        packed = [(fashion_folder / f"{part}-{kind}-ubyte.gz").read_bytes() for part in ("train", "t10k")]
        return np.concatenate([np.frombuffer(gzip.decompress(data), np.uint8, offset=header) for data in packed])

    digits, rng = load_digits(), np.random.default_rng(0)
    sets = {
        "fashion": (idx("images-idx3", 16).reshape(-1, 28, 28, 1), idx("labels-idx1", 8)),
        "digits": (as_bytes(digits.images[..., None] * 15), digits.target),
        "shapes": shapes(900, rng),
        "dials": dials(600, rng),
    }
    for path in archives:
        with np.load(path) as data:
            sets[path.stem] = tuple(np.concatenate([data[f"{key}_train"], data[f"{key}_test"]]) for key in "xy")
    return sets


def main():
    parts = {"reshots": report_reshots, "copies": report_copies, "clean": report_clean, "speed": report_speed}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fashion", type=Path, help="the folder of Fashion-MNIST's four IDX files")
    parser.add_argument("archives", type=Path, nargs="*", help="more data sets, as NPZ files")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    sets = load(arguments.fashion, arguments.archives)
    for name in [arguments.only] if arguments.only else parts:
        parts[name](sets, np.random.default_rng(1))
        print()


if __name__ == "__main__":
    main()

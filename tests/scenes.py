"""Files and tables for the tests that use cvlesson only as a user can."""

import csv
from pathlib import Path

import cv2
import numpy as np
from PIL import Image


def clouds(count, side=32, seed=0):
    """Smooth colour pictures that are unrelated to each other, from about 40 to 200."""
    rng = np.random.default_rng(seed)
    coarse = rng.normal(120, 32, (count, 7, 7, 3)).clip(40, 200).astype(np.float32)
    return np.array([cv2.resize(each, (side, side)) for each in coarse]).round().astype(np.uint8)


def weaves(labels, seed=0, strength=22):
    """Grain of 14×14 pixels, over a weave that tells the class."""
    looks = np.random.default_rng(99).choice([-strength, strength], (10, 14, 14))
    return (looks[labels] + np.random.default_rng(seed).normal(125, 28, (len(labels), 14, 14))).clip(0, 255).astype("B")


def save(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, **options)


def shelve(folder, images, classes=("fir", "oak"), suffix=".png"):
    """Deals the images out to a folder for each class, in turn. Returns their paths."""
    paths = [f"{folder}/{classes[n % len(classes)]}/{n:03}{suffix}" for n in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        save(path, image)
    return paths


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines()))


def write_rows(path, rows, encoding="utf-8", **dialect):
    with Path(path).open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows([rows[0], *(row.values() for row in rows)])


def codes(result, key="notes"):
    return {each["code"] for each in result[key]}

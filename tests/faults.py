"""Crops of real photos, and ways to spoil them."""

import functools

import cv2
import numpy as np
from PIL import Image
from skimage import data

from cvlesson.data.image_set import ImageSet


@functools.cache
def _sources():
    return [data.astronaut(), data.chelsea(), data.coffee(), data.immunohistochemistry()]


def crops(count, side=64, seed=0):
    """Squares of twice the side, halved. Which photo each is from has nothing to do with its place in the list."""
    rng, found = np.random.default_rng(seed), []
    for source in rng.integers(0, 4, count):
        photo = _sources()[source]
        top, left = (rng.integers(0, length - 2 * side) for length in photo.shape[:2])
        found.append(resized(photo[top : top + 2 * side, left : left + 2 * side], side, side))
    return found


def resized(image, width, height):
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def framed(image):
    image = image.copy()
    image[:2] = image[-2:] = image[:, :2] = image[:, -2:] = 255
    return image


def placeholder(image):
    card = np.full_like(image, 240)
    return cv2.putText(card, "404", (4, len(image) // 2), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (90, 90, 90))


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, **options)


def clusters(counts, spread=0.6, width=32, seed=0):
    """Features in a Gaussian cloud for each class, and their classes."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(counts)), counts)
    features = rng.normal(size=(len(counts), width))[labels] + spread * rng.normal(size=(len(labels), width))
    return features.astype(np.float32), labels


def image_set(labels, **known):
    """Rows with labels and distinct digests, for checks that are given their features."""
    return ImageSet.of(np.random.default_rng(0).integers(0, 256, (len(labels), 4, 4, 1), np.uint8), labels, **known)

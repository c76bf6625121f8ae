"""Small generated data sets."""

import cv2
import numpy as np

HEADINGS = ("down", "left", "up")


def arrows(per_class, size=(16, 16), colour=False, seed=0):
    """Arrows on noise, named by where they point; a vertical flip swaps up and down."""
    rng = np.random.default_rng(seed)
    shape = np.array([[0, 1], [0, -1], [-0.7, -0.2], [0, -1], [0.7, -0.2]])
    images, labels = [], []
    for name, degrees in zip(HEADINGS, (180, 270, 0), strict=True):
        for _ in range(per_class):
            angle = np.radians(degrees + rng.uniform(-12, 12))
            turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            points = shape @ turn * rng.uniform(28, 44) + 64 + rng.uniform(-14, 14, 2)
            ink = cv2.polylines(np.zeros((128, 128), np.float32), [points.astype(np.int32)], False, 1, 12)
            ink = cv2.resize(ink, size[::-1], interpolation=cv2.INTER_AREA)[..., None]
            channels = 3 if colour else 1
            grain = cv2.resize(rng.normal(0, 14, (16, 16)), size[::-1])[..., None]
            images.append(rng.uniform(20, 110, channels) + ink * rng.uniform(70, 120, channels) + grain)
            labels.append(name)
    return np.clip(images, 0, 255).astype(np.uint8), np.array(labels)


def reshot(sources, shots, seed=0):
    """Textures with random labels, each shot several times: only a leak can score above chance."""
    rng = np.random.default_rng(seed)
    originals = np.array([cv2.GaussianBlur(rng.normal(0, 90, (20, 20)), (3, 3), 0) for _ in range(sources)])
    images = originals.repeat(shots, axis=0) * rng.uniform(0.8, 1.2, (sources * shots, 1, 1))
    images += 128 + rng.normal(0, 3, images.shape)
    return images.clip(0, 255).astype(np.uint8), rng.integers(0, 2, sources).repeat(shots)


def write_folder(folder, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        (folder / str(label) / f"{number:03}.png").write_bytes(cv2.imencode(".png", image[..., ::-1])[1].tobytes())
    return folder


def write_leaky(path, sources=80):
    """An NPZ whose own test part holds a shot of every training source."""
    images, labels = reshot(sources, 3)
    test = np.arange(len(labels)) % 3 == 0
    fresh, fresh_labels = reshot(40, 1, seed=1)
    x_test, y_test = np.concatenate([images[test], fresh]), np.concatenate([labels[test], fresh_labels])
    np.savez(path, x_train=images[~test], y_train=labels[~test], x_test=x_test, y_test=y_test)
    return path

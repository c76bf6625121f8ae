"""Every step and transform against the faster of an OpenCV loop and Albumentations, else scikit-image or -learn.

A peer may work in bytes where that is quicker, but must fill an array of the type that cvlesson returns.
"""

import math
import random
import re
from functools import partial

import albumentations as A
import cv2
import numpy as np
from skimage.feature import hog
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from timing import agree, call, heading, ratio, row, seconds

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.fitting import Fitter
from cvlesson.ops.augmentation import is_random, transformed
from cvlesson.ops.parsing import parse_call, parse_pipelines
from cvlesson.ops.registry import operations
from cvlesson.utils.parallel import single_threaded_libraries

CLAHE = cv2.createCLAHE(2.0, (4, 4))
LEVELS = np.arange(256, dtype=np.uint8)
SOLARIZED = np.where(LEVELS < 153, LEVELS, 255 - LEVELS)
TURNS = 3
LONGEST = 0.3  # a peer that would take more seconds is timed on fewer images, and scaled


def albumentation(transform):
    return lambda image: transform(image=image)["image"]


def within(reach):
    return random.uniform(-reach, reach)


def grey(image):
    return image if image.shape[2] == 1 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def by_channel(function):
    return lambda image: function(image) if image.shape[2] == 1 else cv2.merge([function(p) for p in cv2.split(image)])


def median(image):
    """From the histogram, several times quicker than np.median."""
    counts = [cv2.calcHist([image], [channel], None, [256], [0, 256]).cumsum() for channel in range(image.shape[2])]
    return [int(each.searchsorted(each[-1] / 2)) for each in counts]


def ground(image):
    return np.median(np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]]), axis=0).tolist()


def warped(image, matrix, fill=None, flags=cv2.INTER_LINEAR):
    return cv2.warpAffine(image, np.float32(matrix), image.shape[1::-1], flags=flags, borderValue=fill or median(image))


def turned(image, degrees, factor):
    return warped(image, cv2.getRotationMatrix2D(((image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2), degrees, factor))


def sheared(image):
    across, down = (math.tan(math.radians(within(15))) for _ in range(2))
    centre = (len(image) - 1) / 2
    matrix = [[1 + across * down, across, -centre * across * (1 + down)], [down, 1, -centre * down]]
    return warped(image, matrix, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def shifted(image, right, down):
    reach = max(abs(right), abs(down))
    edges = cv2.copyMakeBorder(image, reach, reach, reach, reach, cv2.BORDER_CONSTANT, value=median(image))
    return edges[reach - down :, reach - right :][: image.shape[0], : image.shape[1]]


def random_box(side, areas, ratio):
    """Left, top, width and height."""
    width = height = side + 1
    while max(width, height) > side:
        area, aspect = random.uniform(*areas), ratio ** within(1)
        width, height = round(side * math.sqrt(area * aspect)), round(side * math.sqrt(area / aspect))
    return random.randint(0, side - width), random.randint(0, side - height), width, height


def resized_crop(image):
    left, top, width, height = random_box(len(image), (0.5, 1), 4 / 3)
    return cv2.resize(image[top : top + height, left : left + width], image.shape[1::-1])


def erased(image):
    return cv2.rectangle(image.copy(), random_box(len(image), (0.02, 0.2), 3.3), median(image), -1)


def normalized(image):
    mean, deviation = cv2.meanStdDev(image.reshape(len(image), -1))
    return cv2.addWeighted(image, 1 / deviation.item(), image, 0, -mean.item() / deviation.item(), dtype=cv2.CV_32F)


def cropped(image):
    mask = cv2.threshold(grey(image), 0, 1, cv2.THRESH_OTSU)[1]
    left, top, width, height = cv2.boundingRect(mask if ground(mask[..., None])[0] < 0.5 else 1 - mask)
    factor, centre = max(width, height) / len(image), (len(image) - 1) / 2
    matrix = [
        [factor, 0, left + (width - 1) / 2 - factor * centre],
        [0, factor, top + (height - 1) / 2 - factor * centre],
    ]
    return warped(image, matrix, ground(image), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def deskewed(image):
    fill = ground(image)
    moments = cv2.moments(cv2.absdiff(grey(image), float(np.dot(fill, [0.299, 0.587, 0.114]) if fill[1:] else fill[0])))
    skew = min(1, max(-1, moments["mu11"] / moments["mu02"]))
    return warped(
        image, [[1, skew, -skew * (len(image) - 1) / 2], [0, 1, 0]], fill, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )


def contrasted(image, amount=0.4):
    factor, mean = 1 + within(amount), cv2.mean(image.reshape(len(image), -1))[0]
    return cv2.addWeighted(image, factor, image, 0, mean * (1 - factor))


def brightened(image, amount):
    return cv2.convertScaleAbs(image, alpha=1 + within(amount)).reshape(image.shape)


def colourless(image):
    return cv2.cvtColor(grey(image), cv2.COLOR_GRAY2RGB)


def saturated(image, amount):
    factor = 1 + within(amount)
    return image if image.shape[2] == 1 else cv2.addWeighted(image, factor, colourless(image), 1 - factor, 0)


def colour_jittered(image):
    image = contrasted(brightened(image, 0.4))
    if image.ndim == 2:
        return image
    hue, *others = cv2.split(cv2.cvtColor(saturated(image, 0.4), cv2.COLOR_RGB2HSV_FULL))
    hue += np.uint8(round(256 * within(0.02)) % 256)
    return cv2.cvtColor(cv2.merge([hue, *others]), cv2.COLOR_HSV2RGB_FULL)


RETONINGS = (
    partial(brightened, amount=0.8),
    partial(contrasted, amount=0.9),
    partial(saturated, amount=1),
    lambda image: image & 0b11100000,
    lambda image: cv2.LUT(image, SOLARIZED),
    by_channel(lambda plane: cv2.normalize(plane, None, 0, 255, cv2.NORM_MINMAX)),
    by_channel(cv2.equalizeHist),
)


def cut(image):
    side = round(len(image) / 3)
    top, left = (random.randint(0, len(image) - side) for _ in range(2))
    return cv2.rectangle(image.copy(), (left, top), (left + side - 1, top + side - 1), median(image), -1)


def noisy(image):
    return cv2.add(image, cv2.randn(np.empty(image.shape, np.int16), (0,) * 4, (15,) * 4), dtype=cv2.CV_8U)


def sobel(image):
    return cv2.magnitude(*(cv2.Sobel(image, cv2.CV_32F, *d) for d in ((1, 0), (0, 1))))


def zca(rows):
    pca = PCA().fit(rows)
    variances = pca.explained_variance_ * (1 - 1 / len(rows))
    return pca.transform(rows) / np.sqrt(np.maximum(variances, 1e-4 * variances[0])) @ pca.components_


def peers_of(side):
    """Text -> (tolerated mean gap, functions of one image). A fitted step's one function takes all the rows."""
    small = 16 if side < 64 else 32
    shrink = [lambda x: cv2.resize(x, (small, small), interpolation=cv2.INTER_AREA)]
    blur = [lambda x: cv2.GaussianBlur(x, (7, 7), 0), albumentation(A.GaussianBlur((7, 7), (1.4, 1.4), p=1))]
    invert = [cv2.bitwise_not, albumentation(A.InvertImg(p=1))]
    steps = {
        f"letterbox:{small}": (0.5, shrink),
        f"resize:{small}": (0.5, [*shrink, albumentation(A.Resize(small, small, cv2.INTER_AREA))]),
        f"centre-crop:{small}x{small // 2}": (
            0.5,
            [lambda x: cv2.resize(x[side // 4 : -side // 4], (small, small // 2), interpolation=cv2.INTER_AREA)],
        ),
        "pool:2": (0.5, [lambda x: cv2.resize(x, (side // 2, side // 2), interpolation=cv2.INTER_AREA)]),
        "crop": (1.5, [cropped]),
        "deskew": (1, [deskewed]),
        "scale": (1e-6, [lambda x: cv2.multiply(x, (1 / 255,) * 4, dtype=cv2.CV_32F), albumentation(A.ToFloat())]),
        "norm": (1e-4, [normalized]),
        "gray": (0.5, [grey]),
        "invert": (0, invert),
        "blur:7": (1, blur),
        "median:3": (0, [lambda x: cv2.medianBlur(x, 3), albumentation(A.MedianBlur((3, 3), p=1))]),
        "otsu": (0.01, [lambda x: cv2.threshold(grey(x), 0, 1, cv2.THRESH_OTSU)[1]]),
        "equalize": (0, [by_channel(cv2.equalizeHist), albumentation(A.Equalize(p=1))]),
        "clahe": (0, [by_channel(CLAHE.apply)]),
        "gradient": (1e-3, [sobel]),
        "hog": (1e-3, [lambda x: hog(x, 9, (4, 4), (2, 2), channel_axis=-1)]),
    }
    transforms = {
        "shift": (0.1, [lambda x: shifted(x, 1, 1)]),
        "hflip": (0, [lambda x: cv2.flip(x, 1), albumentation(A.HorizontalFlip(p=1))]),
        "vflip": (0, [lambda x: cv2.flip(x, 0), albumentation(A.VerticalFlip(p=1))]),
        "rot90": (0, [lambda x: cv2.rotate(x, cv2.ROTATE_90_CLOCKWISE)]),
        "rot180": (0, [lambda x: cv2.flip(x, -1)]),
        "jitter": (0, [lambda x: shifted(x, random.randint(-2, 2), random.randint(-2, 2))]),
        "translate": (0, [lambda x: shifted(x, round(within(side / 8)), round(within(side / 8)))]),
        "rotate": (0, [lambda x: turned(x, within(15), 1)]),
        "shear": (0, [sheared]),
        "zoom": (0, [lambda x: turned(x, 0, 1 + within(0.15))]),
        "resized-crop": (0, [resized_crop, albumentation(A.RandomResizedCrop((side, side), (0.5, 1)))]),
        "erase": (0, [erased]),
        "cutout": (0, [cut]),
        "brightness": (0, [lambda x: cv2.add(x, (25,) * 4)]),
        "exposure": (
            0,
            [
                lambda x: cv2.add(x, (random.randint(-40, 40),) * 4),
                albumentation(A.RandomBrightnessContrast(40 / 255, 0, p=1)),
            ],
        ),
        "contrast": (0, [contrasted]),
        "color-jitter": (0, [colour_jittered, albumentation(A.ColorJitter(0.4, 0.4, 0.4, 0.02, p=1))]),
        "retone": (0, [lambda x: random.choice(RETONINGS)(x)]),
        "grayscale": (0.5, [colourless, albumentation(A.ToGray(p=1))]),
        "noise": (0, [noisy, albumentation(A.GaussNoise((15 / 255,) * 2, p=1))]),
        "blur:7": (1, blur),
        "invert": (0, invert),
    }
    return steps, transforms


def fitted_peers(channels):
    def by_channels(rows):
        return StandardScaler().fit_transform(rows.reshape(-1, channels))

    return {
        "center": lambda rows: StandardScaler(with_std=False, copy=False).fit_transform(rows),
        "standardize": lambda rows: StandardScaler(copy=False).fit_transform(rows),
        "channel-norm": by_channels,
        "pca:32": lambda rows: PCA(32).fit_transform(rows),
        "whiten:32": lambda rows: PCA(32, whiten=True).fit_transform(rows),
        "zca": zca,
    }


def loop(function, images, like):
    out = np.empty((len(images), *like.shape[1:]), like.dtype)
    for index, image in enumerate(images):
        out[index].reshape(-1)[:] = function(image).reshape(-1)
    return out


def affordable(function, images, like):
    """As many of the images as the peer gets through in the time allowed."""
    trial = max(4, len(images) // 200)
    return images[: max(trial, int(LONGEST * trial / call(lambda: loop(function, images[:trial], like), 2)[0]))]


def measured(images, only=()):
    """Each operation's name, cvlesson's time and the quickest peer's."""
    random.seed(0)
    rows = ImageSet.of(images)
    steps, transforms = peers_of(images.shape[1])
    fitted = fitted_peers(images.shape[3])
    for kind, listed in (("step", ["raw", *steps, *fitted]), ("transform", transforms)):
        agree(f"a {kind} has no peer", {text.split(":")[0] for text in listed} == set(operations(kind)))
    if images.shape[3] == 1:
        del steps["gray"], transforms["grayscale"]  # there is nothing to do

    def ours(kind, text, runs=3):
        with single_threaded_libraries():
            if kind == "step":
                return call(lambda: Fitter(rows, 0, False).preprocessed(parse_pipelines(text)[0]), runs)
            return call(lambda: transformed(parse_call(kind, text), rows, 0).pixels(), runs)

    for kind, listed in (("step", steps), ("transform", transforms)):
        for text, (tolerance, functions) in listed.items():
            if only and text.split(":")[0] not in only:
                continue
            _, result = ours(kind, text, 1)
            loops = [partial(loop, function, affordable(function, images, result), result) for function in functions]
            for theirs in (each() for each in loops):
                own, originals = result[: len(theirs)].astype(np.float32), images[: len(theirs)]
                if kind == "transform" and is_random(parse_call(kind, text)):
                    changes = [np.abs(side - originals.astype(np.float32)).mean() for side in (own, theirs)]
                    agree(f"{text}: {changes}", math.isclose(*changes, rel_tol=0.2))
                else:
                    agree(f"{text}: {np.abs(own - theirs).mean()}", np.abs(own - theirs).mean() <= tolerance)
            # They take turns, so that they meet the same noise.
            turns = [
                (ours(kind, text, 1)[0], min(call(each, 1)[0] * len(images) / len(each.args[1]) for each in loops))
                for _ in range(TURNS)
            ]
            yield (
                re.sub(r":(16|32)$", ":N", re.sub(r":\d+x\d+$", ":WxH", text)) if kind == "step" else f"--try {text}",
                *map(min, zip(*turns, strict=True)),
            )
    for text, function in fitted.items():
        if not only or text.split(":")[0] in only:
            time, result = ours("step", text)
            peer_time, theirs = call(lambda: function(images.reshape(len(images), -1).astype(np.float32)), 1)  # noqa: B023
            # Magnitudes of the leading columns: a randomized solver gets neither signs nor the last ones exactly.
            own, theirs = (np.abs(side.reshape(len(images), -1)[:, :4]) for side in (result, theirs))
            agree(text, np.abs(own - theirs).mean() <= 0.03 * own.mean())
            yield text, time, peer_time


def run(small, large, only=()):
    found = [{name: times for name, *times in measured(images, only)} for images in (small, large)]
    columns = [f"{len(x):,} of {x.shape[2]}×{x.shape[1]}×{x.shape[3]}" for x in (small, large)]
    heading("Steps and transforms", "Operation", *(name for size in columns for name in (size, "Peer", "Ratio")))
    for name in found[1]:
        cells = [
            (seconds(t[0]), seconds(t[1]), ratio(t[1] / t[0], 0.9)) if (t := each.get(name)) else ("",) * 3
            for each in found
        ]
        row(f"`{name}`", *cells[0], *cells[1])
    means = [math.exp(np.mean([math.log(theirs / ours) for ours, theirs in each.values()])) for each in found]
    row("Geometric mean", "", "", ratio(means[0], 3), "", "", ratio(means[1]))

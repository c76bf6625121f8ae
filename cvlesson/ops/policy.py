"""An augmentation policy: transforms, their probabilities, the classes they exclude and the labels they remap."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from cvlesson.data.image_set import ImageSet
from cvlesson.features.network.runtime import IMAGENET_MEAN, IMAGENET_STD
from cvlesson.ops.augmentation import Augmentation, Setup, composed, composed_copy, plan, reached, scaled
from cvlesson.ops.parsing import MAX_CHAIN, parse_call
from cvlesson.ops.registry import MAX_SIDE, Call
from cvlesson.utils.arrays import Array, Images, Indices, Size, as_batch
from cvlesson.utils.errors import InputError, a_few, check_format, unknown
from cvlesson.utils.random import Draws
from cvlesson.utils.value_range import OVERSHOOT, ValueRange, range_of
from cvlesson.utils.version import VERSION

FORMAT, FORMAT_VERSION = "cvlesson-policy", 2
HELPS, STANDARD = "measured to help", "standard, no harm found"
_ENTRY_KEYS = ("transform", "probability", "spare", "remap", "evidence")
Fit = Literal["stretch", "crop", "pad"]


class NetworkInput(NamedTuple):
    """What exported code does around the transforms. Values are shares of the way from black to white."""

    size: Size
    mean: tuple[float, ...]  # one for each channel that the network takes
    std: tuple[float, ...]
    fill: float  # the data's median, for the pixels that a transform vacates
    fit: Fit = "stretch"  # how an image of another shape is brought to `size`


class Policy(NamedTuple):
    """Transforms that run in order, each with its own probability. `augment` chooses one, and `load_policy` opens one.

    Args:
        augmentations: Each transform with its probability, the labels that it remaps and the classes that it excludes.
        classes: The class names, which labels are indices into.
        size: Of the images that strengths in pixels were measured on.
        value_range: The black and white of those images.
        probability: In version 1 only: the share of images that get one transform, and no more.
        network_input: What exported code does around the transforms.
        evidence: Why each transform is here, where that is known.

    Example:
        >>> print(augment(load("photos/")).policy)
    """

    augmentations: tuple[Augmentation, ...]
    classes: tuple[str, ...]
    size: Size
    value_range: ValueRange
    probability: float | None = None
    network_input: NetworkInput | None = None
    evidence: tuple[str, ...] = ()

    def __str__(self) -> str:
        return Setup.of(self.augmentations).text

    @property
    def input_or_default(self) -> NetworkInput:
        return self.network_input or NetworkInput(self.size, IMAGENET_MEAN, IMAGENET_STD, 0.0)

    def apply(
        self, images: ArrayLike, labels: ArrayLike, *, seed: int | None = None, classes: Sequence[str] | None = None
    ) -> tuple[Images, Array]:
        """A transformed batch and its labels, each of the shape and type given.

        Args:
            images: N×H×W, N×H×W×C or N×C×H×W, before any normalization.
            labels: Class names, or indices into `classes`.
            seed: Fixes the random draws. Without it, every call differs.
            classes: The names that indices stand for; by default the policy's own.

        Example:
            >>> images, labels = policy.apply(images, labels, seed=epoch)
        """
        if isinstance(images, list | tuple) and len({np.shape(image) for image in images}) > 1:
            raise InputError("a batch needs images of one size", "resize them first, or apply the policy to each alone")
        done, given = np.array(images), np.asarray(labels)
        batch = as_batch(done)  # a view, so that writing to it fills `done`
        names = self.classes if classes is None else tuple(map(str, classes))
        key = int(np.random.default_rng().integers(2**63)) if seed is None else int(seed)
        indices = self._indices(given, names, len(batch))
        chosen, indices = plan(self.augmentations, indices, Draws.of(key, len(batch)), self.probability)
        calls = self.calls_at(max(batch.shape[1:3]))
        for levels, rows in self._by_range(batch).items():
            copies = composed(calls, chosen[rows], batch[rows], levels, lambda some, *n: Draws.of(key, len(some), *n))
            batch[rows] = copies if batch.dtype.kind == "f" else np.rint(copies)
        new = np.array(self.classes)[indices]
        return done, np.array([names.index(name) for name in new], given.dtype) if given.dtype.kind in "iu" else new

    def calls_at(self, long_side: int) -> list[Call]:
        """The transforms, with strengths brought to images of this size."""
        factor = long_side / max(self.size)
        calls = [scaled(each.call, factor) for each in self.augmentations]
        if self.probability is not None:
            return calls
        # Averaging down to the measured size divides the deviation of noise by as much.
        return [c._replace(args=(c.options["sigma"] * factor,)) if c.name == "noise" else c for c in calls]

    def as_setup(self, classes: Sequence[str], long_side: int) -> Setup:
        """In the class numbers of a data set, at the size that it is measured at."""
        if strangers := [name for name in classes if name not in self.classes]:
            cause = f"the policy knows nothing of the class {a_few(strangers)}"
            raise InputError(cause, 'add it to the file\'s "classes"')
        numbers, augmentations = {self.classes.index(name): number for number, name in enumerate(classes)}, []
        for each, call in zip(self.augmentations, self.calls_at(long_side), strict=True):
            if absent := [self.classes[new] for old, new in each.remap if old in numbers and new not in numbers]:
                cause = f"the policy relabels images as {a_few(absent)}, which the data does not have"
                raise InputError(cause, 'add that class, or edit the file\'s "remap"')
            remap = tuple((numbers[old], numbers[new]) for old, new in each.remap if old in numbers)
            excluded = tuple(numbers[label] for label in each.excluded if label in numbers)
            augmentations.append(each._replace(call=call, remap=remap, excluded=excluded))
        return Setup.of(augmentations)

    def entries(self) -> Iterator[dict[str, Any]]:
        """Each transform as a file holds it, with its classes by name."""
        for each, evidence in zip(self.augmentations, self.evidence or repeat(""), strict=False):
            entry: dict[str, Any] = {"transform": str(each.call.pinned)}
            if self.probability is None:
                entry["probability"] = each.probability
            entry["spare"] = [self.classes[label] for label in each.excluded]
            entry["remap"] = {self.classes[old]: self.classes[new] for old, new in each.remap}
            yield entry | {"evidence": evidence} if evidence else entry

    def to_json(self) -> str:
        stored: dict[str, Any] = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": VERSION}
        stored |= {"classes": self.classes, "size": self.size._asdict(), "levels": self.value_range._asdict()}
        if self.probability is not None:
            stored |= {"version": 1, "probability": self.probability}
        elif self.network_input:
            stored["input"] = self.network_input._asdict() | {"size": self.network_input.size._asdict()}
        return json.dumps(stored | {"transforms": list(self.entries())}, indent=2) + "\n"

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the policy as JSON, which can be edited by hand.

        Args:
            path: The file to write or replace.

        Example:
            >>> policy.save("policy.json")
        """
        Path(path).write_text(self.to_json(), encoding="utf-8")

    def _indices(self, labels: Array, names: Sequence[str], count: int) -> Indices:
        """Into the policy's own classes, of labels that are names or else indices into `names`."""
        if labels.shape != (count,):
            raise InputError(f"{count} images need {count} labels, not shape {labels.shape}", "give one label an image")
        if labels.dtype.kind in "iu":
            if not 0 <= labels.min() <= labels.max() < len(names):
                raise InputError(f"label indices must lie in 0..{len(names) - 1}", "pass class names, or `classes`")
            if missing := {self.classes[new] for each in self.augmentations for _, new in each.remap} - set(names):
                raise InputError(f"the policy relabels images as {a_few(sorted(missing))}, not in `classes`", "add it")
            labels = np.array(names)[labels]
        return np.array([_index(label, self.classes) for label in labels], np.intp)

    def _by_range(self, batch: Images) -> dict[ValueRange, list[int]]:
        """The rows that have each range of values. An image that transforms would clip is refused."""
        rows = defaultdict(list)
        for row, image in enumerate(batch):
            black, white = value_range = range_of(image, self.value_range)
            # Only a bit depth is a hard limit: other ranges are what the data happened to span.
            slack = 0 if batch.dtype.kind in "iu" and black == 0 else OVERSHOOT * value_range.span
            low, high = image.min(), image.max()
            if low < black - slack or high > white + slack:
                cause = f"an image spans {low:g}..{high:g}, and the policy {black:g}..{white:g}"
                raise InputError(cause, "apply the policy before normalizing or rescaling")
            rows[value_range].append(row)
        for black, white in rows:
            if batch.dtype.kind in "iu" and not np.iinfo(batch.dtype).min <= black < white <= np.iinfo(batch.dtype).max:
                raise InputError(f"{batch.dtype} cannot hold the policy's {black:g}..{white:g}", "use a wider type")
        return rows


def augmented_images(train: ImageSet, policy: Policy, seed: int) -> Iterator[ImageSet]:
    """The training images, then copies for each transform: with it for certain, and the others by their chances."""
    groups = np.arange(len(train)) if train.groups is None else train.groups
    train = replace(train, ids=train.ids.astype(str), groups=groups, boxes=None)
    yield train
    own = policy.as_setup(train.classes, max(policy.size)).augmentations
    for number, certain in enumerate(own):
        augmentations = [each._replace(probability=1.0 if each is certain else each.probability or 0.0) for each in own]
        if len(rows := reached(certain, train)):
            copies = composed_copy(augmentations, train.take(rows), seed, number, policy.calls_at)
            yield replace(copies, ids=np.char.add(copies.ids, f"#{certain}"))


def load_policy(path: str | PathLike[str]) -> Policy:
    """Opens a policy of any version so far.

    Args:
        path: A file from `Policy.save` or `cvlesson augment --save`.

    Example:
        >>> images, labels = load_policy("policy.json").apply(images, labels)
    """
    try:
        return _policy(json.loads(Path(path).read_bytes()))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", "write a policy with augment --save") from None
    except InputError as error:
        raise error.within(Path(path).name) from None
    except json.JSONDecodeError as error:
        cause = f"{path} is not a policy, or is damaged: {error.msg} on line {error.lineno}"
        raise InputError(cause, "correct it, or write one with augment --save") from None
    except LookupError, ValueError, TypeError, AttributeError, OverflowError, RecursionError:
        raise InputError(f"{path} is not a policy, or is damaged", "write one with augment --save") from None


def _policy(stored: dict[str, Any]) -> Policy:
    check_format(stored, FORMAT, FORMAT_VERSION)
    classes = tuple(map(str, stored["classes"]))
    value_range = ValueRange(float(stored["levels"]["black"]), float(stored["levels"]["white"]))
    if not 0 < value_range.span < np.inf:
        raise InputError("its white is not above its black", 'correct "levels"')
    entries, size = stored["transforms"], _size(stored["size"])
    if stored["version"] == 1:
        augmentations = tuple(_augmentation(entry, classes) for entry in entries)
        return Policy(augmentations, classes, size, value_range, _probability(stored["probability"]))
    if len(entries) > MAX_CHAIN:
        raise InputError(f"its {len(entries):,} transforms are over the limit of {MAX_CHAIN}", "use fewer")
    for entry in entries:
        for key in entry.keys() - set(_ENTRY_KEYS):
            raise unknown("key", key, _ENTRY_KEYS)
    # Transforms that need the label run first, so that exported code can keep the rest in a plain Compose.
    entries = sorted(entries, key=lambda entry: not (entry.get("remap") or entry.get("spare")))
    augmentations = tuple(_augmentation(entry, classes, _probability(entry.get("probability", 1))) for entry in entries)
    network_input = _network_input(stored["input"]) if "input" in stored else None
    evidence = tuple(str(entry.get("evidence", "")) for entry in entries)
    return Policy(augmentations, classes, size, value_range, None, network_input, evidence if any(evidence) else ())


def _augmentation(entry: dict[str, Any], classes: tuple[str, ...], probability: float | None = None) -> Augmentation:
    if not isinstance(entry.get("spare", []), list):
        raise InputError('"spare" is not a list', 'write it as ["name"]')
    remap = tuple((_index(old, classes), _index(new, classes)) for old, new in entry.get("remap", {}).items())
    excluded = tuple(_index(name, classes) for name in entry.get("spare", []))
    call = parse_call("transform", entry["transform"])
    return Augmentation(call, bool(remap or excluded), remap, excluded, probability=probability)


def _index(name: object, classes: tuple[str, ...]) -> int:
    if str(name) not in classes:
        raise unknown("class", str(name), classes)
    return classes.index(str(name))


def _probability(value: float) -> float:
    if not 0 <= value <= 1:
        raise InputError(f"a probability cannot be {value}", "give a number from 0 to 1")
    return float(value)


def _size(stored: dict[str, int]) -> Size:
    size = Size(int(stored["width"]), int(stored["height"]))
    if min(size) < 1:
        raise InputError(f"a size cannot be {size}", "give a width and a height of 1 or more")
    return size


def _network_input(stored: dict[str, Any]) -> NetworkInput:
    mean, std = (tuple(map(float, stored[name])) for name in ("mean", "std"))
    found = NetworkInput(_size(stored["size"]), mean, std, float(stored["fill"]), stored.get("fit", "stretch"))
    if found.fit not in get_args(Fit):
        raise InputError('its "fit" cannot be used', "give stretch, crop or pad")
    is_finite = np.isfinite([*mean, *std, found.fill]).all()
    if not is_finite or len(mean) not in (1, 3) or len(std) != len(mean) or min(std) <= 0 or max(found.size) > MAX_SIDE:
        hint = f'give sides up to {MAX_SIDE}, and one or three numbers each in "mean" and "std", the latter above 0'
        raise InputError('its "input" cannot be used', hint)
    return found

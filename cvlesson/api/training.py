"""Images as a network takes them, for a training loop."""

from collections.abc import Sequence
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from cvlesson.api.loading import Location, working
from cvlesson.data.image_set import ImageSet
from cvlesson.features.network.runtime import normalised
from cvlesson.ops.apply import Stage
from cvlesson.ops.policy import Policy
from cvlesson.ops.recipe import FIT_STEPS
from cvlesson.ops.registry import Call
from cvlesson.readers.listing import ReadOptions
from cvlesson.readers.load import load_files, load_path
from cvlesson.utils import imaging
from cvlesson.utils.arrays import SPLIT_NAMES, TRAIN, Floats, Size
from cvlesson.utils.errors import InputError, a_few
from cvlesson.utils.value_range import BYTE, UNIT


class NetworkImages:
    """A data set for any framework's loader, read as cvlesson read it.

    Args:
        source: A saved split, or a list of image files.
        policy: Its "input" gives the size, the fit, the mean and the deviation.
        split: Which rows of a saved split: `train`, `validation` or `test`.
        **network_input: `size`, `fit`, `mean` or `std`, where the network needs other values than the policy's.

    Example:
        >>> images = NetworkImages("ready/split.csv", load_policy("ready/policy.json"), "train")
        >>> pixels, label = images.read(0, seed=1)  # C×H×W floats, augmented and normalized
    """

    def __init__(
        self, source: Location | Sequence[Location], policy: Policy, split: str = "", **network_input: Any
    ) -> None:
        if isinstance(source, str | PathLike):
            images = _saved_split(Path(source), Path(source).stat().st_mtime_ns)
            splits = np.full(len(images), TRAIN) if images.splits is None else images.splits
            images = images.take(splits == SPLIT_NAMES.index(split))
        else:
            images = load_files([Path(path) for path in source])
        if "size" in network_input:
            network_input["size"] = Size(*network_input["size"])
        self._input = policy.input_or_default._replace(**network_input)
        self._range = BYTE if images.store.dtype == np.uint8 else policy.value_range
        self._images = Stage(Call("step", FIT_STEPS[self._input.fit], (self._input.size,)), self._range).lazily(images)
        self.classes, self.labels = images.classes, images.labels.tolist()
        unknown = [name for name in self.classes if name not in policy.classes]
        if unknown and any(each.needs_label for each in policy.augmentations):
            cause = f"the policy changes labels, and knows nothing of the class {a_few(unknown)}"
            raise InputError(cause, 'add it to "classes" in policy.json, or run report again')
        self._policy = policy._replace(classes=(*policy.classes, *unknown), value_range=UNIT)

    def __len__(self) -> int:
        return len(self._images)

    def read(self, index: int, seed: int | None = None) -> tuple[Floats, int]:
        """One image and its label. With a seed, after the policy's transforms."""
        image, label = imaging.to_unit(self._images.image(index)[None], self._range).clip(0, 1), self.labels[index]
        if seed is not None:
            image, (label,) = self._policy.apply(image, [label], seed=seed, classes=self.classes)
        return normalised(image, self._input.mean, self._input.std)[0], int(label)


@lru_cache(maxsize=1)
def _saved_split(path: Path, modified: int) -> ImageSet:
    """Read once for all three splits."""
    with working(None, None, None):
        return load_path(path, ReadOptions(group_by="none")).images

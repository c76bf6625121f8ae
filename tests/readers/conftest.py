from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cvlesson


@pytest.fixture
def pictures():
    return np.random.default_rng(0).integers(0, 256, (12, 6, 8), np.uint8)


@pytest.fixture
def put(tmp_path, pictures):
    """Writes an image, a text or bytes at each path below the test's folder."""

    def write(*paths, content=None, **options):
        for index, name in enumerate(paths):
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            item = pictures[index % len(pictures)] if content is None else content
            if isinstance(item, str | bytes):
                path.write_bytes(item.encode() if isinstance(item, str) else item)
            else:
                (Image.fromarray(item) if isinstance(item, np.ndarray) else item).save(path, **options)
        return path

    return write


@pytest.fixture
def refusal():
    """The message with which a path is refused."""

    def message(path, **options):
        with pytest.raises(cvlesson.InputError) as caught:
            cvlesson.load(path, **options)
        assert caught.value.hint
        return str(caught.value)

    return message


@pytest.fixture
def names():
    """Each row's class, or None."""
    return lambda rows: [rows.classes[label] if label >= 0 else None for label in rows.labels]


@pytest.fixture
def codes():
    """The level and code of each note."""
    return lambda loaded: [(note.level, note.code) for note in loaded.notes]


@pytest.fixture
def originals():
    """The pixels that `cvlesson.load` gives back, in the order of their ids. Arrays get labels by turns."""

    def pixels(source):
        labels = None if isinstance(source, Path) else np.arange(len(source)) % 2
        data, splits = cvlesson.load(source, labels, group_by="none"), ("train", "validation", "test")
        order = np.argsort(np.concatenate([data.ids(split) for split in splits]))
        return np.concatenate([data.part(split)[0] for split in splits])[order]

    return pixels

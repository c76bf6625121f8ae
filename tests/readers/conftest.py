import numpy as np
import pytest
from PIL import Image

from cvlesson.readers.listing import ReadOptions
from cvlesson.readers.load import load_path
from cvlesson.utils.errors import InputError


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
        with pytest.raises(InputError) as caught:
            load_path(path, ReadOptions(**options))
        assert caught.value.hint
        return str(caught.value)

    return message


@pytest.fixture
def names():
    """Each row's class, or None."""
    return lambda rows: [rows.classes[label] if label >= 0 else None for label in rows.labels]

import gc
import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import arrows, write_folder

import cvlesson
from cvlesson.data.image_set import Edit, ImageSet
from cvlesson.features.extractor import Extractor, FeatureCache, extract, using_cache
from cvlesson.ops.augmentation import transformed
from cvlesson.ops.parsing import parse_call
from cvlesson.utils.arrays import Size
from cvlesson.utils.value_range import UNIT, ValueRange


class Counting:
    """An extractor's function that counts the images that it is given."""

    def __init__(self):
        self.batches = []

    def __call__(self, images):
        self.batches.append(len(images))
        return images.mean(axis=2).reshape(len(images), -1)


def features(folder, cache, transform=None, seed=0):
    """Of each image by its file's name, and how many were computed."""
    images, function = cvlesson.load(folder, group_by="none").dataset.images, Counting()
    images = transformed(parse_call("transform", transform), images, seed) if transform else images
    with using_cache(FeatureCache(cache and Path(cache))):
        found = extract(Extractor("row means", Size(8, 8), function), images)
    return dict(zip(images.ids, found.tolist(), strict=True)), sum(function.batches)


@pytest.fixture
def folder(cli):
    return write_folder(Path("photos"), *arrows(6, size=(70, 90)))


def test_a_renamed_folder_costs_nothing_and_an_edited_image_is_computed_again(folder):
    first, computed = features(folder, "cache")
    assert computed == 18
    folder.rename("renamed")
    assert features("renamed", "cache") == (first, 0)
    write_folder(Path("renamed"), 255 - arrows(1, size=(70, 90))[0][:1], ["down"])
    after, computed = features("renamed", "cache")
    assert (computed, [name for name in first if first[name] != after[name]]) == (1, ["down/000.png"])


def test_a_copy_is_cached_under_its_transform_and_seed(folder):
    plain, _ = features(folder, "cache")
    turned, computed = features(folder, "cache", "rotate")
    assert (computed, features(folder, "cache", "rotate")) == (18, (turned, 0))
    assert plain != turned != features(folder, "cache", "rotate", seed=1)[0]


def test_a_working_copy_shares_the_features_of_the_images_that_it_holds():
    images, function = ImageSet.of(arrows(4)[0]), Counting()
    turned = transformed(parse_call("transform", "rotate"), images.loaded(), seed=0)
    with using_cache(FeatureCache(None)):
        found = [extract(Extractor("row means", Size(8, 8), function), each) for each in (turned, turned.loaded())]
    assert sum(function.batches) == len(images)
    assert np.array_equal(*found)


def test_one_image_under_two_ranges_is_cached_twice():
    pixels, function = np.full((1, 8, 8, 1), 1000, np.uint16), Counting()
    with using_cache(FeatureCache(None)):
        for white in (2000, 4000):
            images = ImageSet.of(pixels, value_range=ValueRange(0, white))
            scaled = images.edited(Edit("scale", lambda batch, _, white=white: batch / white), UNIT)
            assert np.allclose(extract(Extractor("row means", Size(8, 8), function), scaled), 1000 / white)


@pytest.mark.parametrize("damage", ["header", "values", "cut short", "a file in the folder's place"])
def test_a_damaged_cache_costs_time_only(folder, damage):
    first, _ = features(folder, "cache")
    gc.collect()  # closes the cache
    shutil.copytree("cache", "damaged")
    (file,) = Path("damaged").glob("*.sqlite")
    content, value = file.read_bytes(), np.float32(next(iter(first.values()))).tobytes()
    assert value in content
    spoiled = {"header": b"x" * 100 + content[100:], "values": content.replace(value, value[::-1])}
    file.write_bytes(spoiled.get(damage, content[: len(content) // 2]))
    cache = file if damage.startswith("a file") else "damaged"
    after, computed = features(folder, cache)
    assert after == first
    assert computed >= 1
    if cache == "damaged":
        features(folder, cache)
        assert features(folder, cache) == (first, 0)


def test_with_no_cache_nothing_is_written_and_nothing_is_computed_twice(cli):
    asked, digests = [], np.arange(5, dtype=np.uint64)

    def compute(rows):
        asked.extend(rows)
        yield rows, digests[rows, None] * 2

    cache = FeatureCache(None)
    assert cache.fetch("k", digests, compute).tolist() == cache.fetch("k", digests, compute).tolist()
    assert (asked, list(Path().iterdir())) == (list(range(5)), [])


def test_the_cache_keeps_to_its_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("CVLESSON_CACHE_GB", "0.002")
    cache = FeatureCache(tmp_path)
    for number in range(100):
        cache.fetch(str(number), np.arange(25, dtype=np.uint64), lambda rows: [(rows, np.ones((len(rows), 500)))])
    del cache
    assert 1e6 < sum(path.stat().st_size for path in tmp_path.iterdir()) < 2.5e6


WRITER = """
import sys, numpy as np, pathlib
from cvlesson.features.extractor import FeatureCache
cache, digests = FeatureCache(pathlib.Path(sys.argv[1])), np.arange(4000, dtype=np.uint64)
def compute(rows):
    for block in np.array_split(rows, 200):
        yield block, np.repeat(block[:, None], 300, axis=1)
        print(flush=True)
assert (cache.fetch("key", digests, compute)[:, 0] == np.arange(4000)).all()
"""


def test_two_runs_at_once_and_a_kill_leave_it_usable(tmp_path):
    killed, other = (subprocess.Popen([sys.executable, "-c", WRITER, tmp_path], stdout=subprocess.PIPE) for _ in "ab")
    killed.stdout.readline()
    os.kill(killed.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    other.communicate()
    killed.communicate()
    assert other.returncode == 0
    asked = []

    def compute(rows):
        asked.extend(rows)
        yield rows, np.repeat(rows[:, None], 300, axis=1)

    assert (
        FeatureCache(tmp_path).fetch("key", np.arange(4000, dtype=np.uint64), compute)[:, 7] == np.arange(4000)
    ).all()
    assert len(asked) < 4000


def test_an_interrupted_run_goes_on_where_it_stopped(tmp_path):
    digests, asked = np.arange(10, dtype=np.uint64), []

    def interrupted(rows):
        yield rows[:6], rows[:6, None]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        FeatureCache(tmp_path).fetch("key", digests, interrupted)
    found = FeatureCache(tmp_path).fetch("key", digests, lambda rows: asked.extend(rows) or [(rows, rows[:, None])])
    assert (found.ravel().tolist(), asked) == (list(range(10)), [6, 7, 8, 9])


def test_loaded_data_pickles(photos):
    data = cvlesson.load(photos)
    again = pickle.loads(pickle.dumps(data))
    assert np.array_equal(again.part("test")[0], data.part("test")[0])

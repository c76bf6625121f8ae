import json
import pickle
import sys
import tracemalloc

import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cvlesson.readers.listing import ReadOptions
from cvlesson.readers.load import load_path
from cvlesson.utils.arrays import TEST, TRAIN, UNUSED


@pytest.fixture
def shard(tmp_path):
    """Writes images and columns as Hugging Face does. `classes` makes a column a ClassLabel."""

    def write(name, images, classes=None, kind=None, group_rows=2, **columns):
        cells = [imagecodecs.png_encode(image) for image in images]
        cells = pa.array(cells, kind) if kind else [{"bytes": cell, "path": None} for cell in cells]
        features = {column: {"names": names, "_type": "ClassLabel"} for column, names in (classes or {}).items()}
        table = pa.table(
            {"image": cells, **columns}, metadata={"huggingface": json.dumps({"info": {"features": features}})}
        )
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, tmp_path / name, row_group_size=group_rows)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", ["data/{}-00000-of-00001.parquet", "default/{}/0000.parquet", "{}.parquet"])
def test_shards_keep_their_class_order_and_split(shard, tmp_path, pictures, names, name):
    classes = {"label": ["wide", "tall"]}
    shard(name.format("train"), pictures[:3], classes, label=[0, 1, 0], site=list("xxy"))
    shard(name.format("test"), pictures[3:6], classes, label=[1, 0, -1], site=list("yzz"))
    loaded = load_path(tmp_path)
    images = loaded.images
    assert np.array_equal(images.pixels()[..., 0], pictures[:5]) and images.classes == ("wide", "tall")
    assert images.splits.tolist() == [TRAIN] * 3 + [TEST] * 2 and loaded.skipped == {"no label": ["5"]}
    assert images.columns["site"].tolist() == list("xxyyz")
    assert names(load_path(tmp_path, ReadOptions(include=("test*",), need_labels=False)).images) == [
        "tall",
        "wide",
        None,
    ]


@pytest.mark.parametrize("other", ["test_ood", "unsupervised"])
def test_a_split_of_another_name_is_unused_and_named(shard, tmp_path, pictures, other):
    for split in ("train", "test", other):
        shard(f"data/{split}-00000-of-00001-5fe1a3.parquet", pictures[:2], label=[0, 1])
    loaded = load_path(tmp_path)
    assert loaded.images.splits[::2].tolist() == [TRAIN, TEST, UNUSED] and other in loaded.notes[0].text


def test_the_schemas_class_column_goes_before_a_usual_name(shard, pictures, refusal):
    path = shard(
        "a.parquet", pictures[:2], {"finding": ["benign", "tumour"]}, y=[0, 256], target=[3, 4], finding=[0, 1]
    )
    assert load_path(path).images.classes == ("benign", "tumour")
    two = {"fine": ["a", "b"], "coarse": ["c", "d"]}
    assert "--label-column" in refusal(shard("b.parquet", pictures[:2], two, fine=[0, 1], coarse=[1, 0]))


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary_view()])
def test_a_column_of_plain_bytes_holds_images(shard, pictures, kind):
    path = shard("a.parquet", pictures[:2], kind=kind, label=["a", "b"])
    assert np.array_equal(load_path(path).images.pixels()[..., 0], pictures[:2])


@pytest.mark.parametrize("group_rows", [7, 1000])
def test_a_large_set_stays_in_its_file_and_is_read_in_any_order(shard, monkeypatch, group_rows):
    monkeypatch.setattr("cvlesson.readers.parquet.HELD_BYTES", 0)
    monkeypatch.setattr("cvlesson.readers.parquet._BLOCK_BYTES", 50_000)
    noise = np.random.default_rng(0).integers(0, 256, (200, 70, 70, 3), np.uint8)
    path = shard("a.parquet", noise, group_rows=group_rows, label=np.arange(200) % 2)
    load_path(path)  # so that imports are not counted
    tracemalloc.start()
    images = load_path(path).images
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < noise.nbytes / 4
    order = np.random.default_rng(1).permutation(200)[:30]
    assert np.array_equal(pickle.loads(pickle.dumps(images)).take(order).pixels(), noise[order])


def test_a_damaged_file_and_several_labels_are_refused(put, shard, pictures, refusal):
    assert "a.parquet cannot be read" in refusal(put("a.parquet", content=b"PAR1 and no more"))
    assert "several values" in refusal(shard("b.parquet", pictures[:2], labels=[[0, 1], [1]]))


def test_without_pyarrow_the_extra_is_named(cli, shard, pictures, monkeypatch):
    path = shard("a.parquet", pictures[:2], label=[0, 1])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "cvlesson.readers.parquet", raising=False)
    assert "[parquet]" in cli.refusal("show --data", path)

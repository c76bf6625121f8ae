import gzip
import io
import json
import struct
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cvlesson.core.data import TEST, TRAIN, VALIDATION
from cvlesson.core.errors import InputError
from cvlesson.sources import Reading, from_arrays, limits, load

COLOUR = np.random.default_rng(0).integers(0, 256, (6, 5, 5, 3), np.uint8)
LABELS = np.arange(6) % 2


@pytest.fixture
def npz(tmp_path):
    def write(*unnamed, **arrays):
        np.savez_compressed(tmp_path / "data.npz", *unnamed, **arrays)
        return tmp_path / "data.npz"

    return write


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


@pytest.mark.parametrize(
    "images",
    [
        COLOUR,
        COLOUR.transpose(0, 3, 1, 2),
        COLOUR.reshape(6, -1),
        np.asfortranarray(COLOUR),
        COLOUR.astype(">f8"),
        np.concatenate([COLOUR, np.full((6, 5, 5, 1), 255, np.uint8)], axis=3),
    ],
)
def test_every_usual_layout_gives_the_same_images_from_a_file_and_from_memory(npz, images):
    for loaded in (load(npz(images=images, labels=LABELS)), from_arrays(images, LABELS), from_arrays(list(images))):
        assert np.array_equal(loaded.rows.images, COLOUR) and loaded.rows.images.dtype.isnative


@pytest.mark.parametrize("labels", [LABELS[:, None], np.eye(2)[LABELS], LABELS * 1.0, LABELS.astype("S1")])
def test_labels_may_be_a_column_one_hot_floats_or_text(npz, labels):
    rows = load(npz(COLOUR, labels)).rows
    assert rows.classes == ("0", "1") and rows.labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize("keys", ["x_train y_train x_test y_test", "trainX trainY testX testY", "x y test_x test_y"])
def test_keys_per_part_give_the_split(npz, keys):
    rows = load(npz(**dict(zip(keys.split(), (COLOUR[:4], LABELS[:4], COLOUR[4:], LABELS[4:]), strict=True)))).rows
    assert np.array_equal(rows.images, COLOUR) and rows.parts.tolist() == [TRAIN] * 4 + [TEST] * 2


def test_an_archives_own_classes_parts_ids_and_groups_are_kept(npz):
    parts, ids = ["train", "validation", "test"] * 2, list("uvwxyz")
    path = npz(images=COLOUR, labels=LABELS, classes=["wide", "tall"], parts=parts, ids=ids, groups=[9, 9, 4, 4, 5, 5])
    rows = load(path).rows
    assert (rows.classes, rows.ids.tolist(), rows.groups.tolist()) == (("wide", "tall"), ids, [2, 2, 0, 0, 1, 1])
    assert rows.parts.tolist() == [TRAIN, VALIDATION, TEST] * 2


def test_features_that_make_no_square_stay_as_they_are(npz):
    features = np.random.default_rng(0).normal(size=(6, 200)).astype(np.float32)
    rows = load(npz(images=features, labels=LABELS)).rows
    assert np.array_equal(rows.images, features[:, None, :, None]) and rows.sizing is None


def test_minus_one_means_unlabelled_except_as_one_of_two_signs():
    assert from_arrays(COLOUR, [0, 1, -1, 0, 1, -1]).rows.ids.tolist() == [0, 1, 3, 4]
    assert from_arrays(COLOUR, 2 * LABELS - 1).rows.classes == ("-1", "1")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"images": COLOUR * np.nan}, "key images: some pixels are NaN"),
        ({"images": COLOUR.astype(object)}, "key images: it holds pickled"),
        ({"images": np.zeros((6, 5, 5, 2))}, "1, 3 or 4 channels"),
        ({"images": COLOUR.astype(str)}, "not pixels"),
        ({"labels": LABELS[1:]}, "key labels: 5 values for 6 images"),
        ({"labels": np.ones((6, 3))}, "not one-hot"),
        ({"labels": LABELS / 2}, "0.5 is not a whole number"),
        ({"classes": ["only"]}, "label 1 is not among"),
    ],
)
def test_a_faulty_archive_names_the_key(npz, refusal, arrays, cause):
    assert cause in refusal(npz(**{"images": COLOUR, "labels": LABELS} | arrays))


def test_a_header_that_claims_more_than_its_file_holds_is_refused(put, tmp_path, refusal):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (10**9, 60, 60)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("images.npy", header.getvalue())
    assert "ends early" in refusal(tmp_path / "a.npz")
    claim = gzip.compress(struct.pack(">HBB3I", 0, 8, 3, 10**9, 60, 60))
    assert "ends early" in refusal(put("a-images-idx3-ubyte.gz", content=claim))


def test_the_limit_on_decoded_size_holds_before_memory_is_taken(monkeypatch):
    monkeypatch.setattr(limits.check_bytes, "__defaults__", (COLOUR.nbytes - 1,))
    with pytest.raises(InputError, match="once decoded is over the limit"):
        from_arrays(COLOUR)


def test_an_idx_folder_gives_its_split_and_a_file_its_own_rows(put, tmp_path, pictures):
    labels = np.arange(12) % 3
    for prefix, rows in (("train", slice(8)), ("t10k", slice(8, 12))):
        put(f"raw/{prefix}-labels-idx1-ubyte", content=idx(labels[rows]))
        put(f"raw/{prefix}-images-idx3-ubyte", content=idx(pictures[rows]))
        packed = put(f"raw/{prefix}-images-idx3-ubyte.gz", content=gzip.compress(idx(pictures[rows])))
    rows = load(tmp_path).rows
    assert np.array_equal(rows.images[..., 0], pictures) and np.array_equal(rows.labels, labels)
    assert rows.parts.tolist() == [TRAIN] * 8 + [TEST] * 4
    assert np.array_equal(load(packed).rows.images[..., 0], pictures[8:])


def test_parquet_shards_keep_their_class_order_and_split(put, tmp_path, pictures, names):
    cells = [{"bytes": put("scratch.png", content=one).read_bytes(), "path": None} for one in pictures[:6]]
    features = {"image": {"_type": "Image"}, "label": {"names": ["wide", "tall"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    (tmp_path / "data").mkdir()
    for part, rows, labels in (("train", cells[:3], [0, 1, 0]), ("test", cells[3:], [1, 0, -1])):
        table = pa.table({"image": rows, "label": labels}, metadata=metadata)
        pq.write_table(table, tmp_path / f"data/{part}-00000-of-00001.parquet", row_group_size=2)
    loaded = load(tmp_path)
    rows = loaded.rows
    assert np.array_equal(rows.images[..., 0], pictures[:5]) and rows.classes == ("wide", "tall")
    assert rows.parts.tolist() == [TRAIN] * 3 + [TEST] * 2 and loaded.skipped == {"no label": ["5"]}
    assert names(load(tmp_path, Reading(include=("test*",), need_labels=False)).rows) == ["tall", "wide", None]


def test_a_damaged_parquet_file_is_refused(put, refusal):
    assert "a.parquet cannot be read" in refusal(put("a.parquet", content=b"PAR1 and no more"))

import gzip
import io
import struct
import zipfile

import numpy as np
import pytest

from cvlesson.readers.load import load_arrays, load_path
from cvlesson.utils.arrays import TEST, TRAIN, VALIDATION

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
def test_every_usual_layout_gives_the_same_images_from_a_file_and_from_memory(npz, originals, images):
    for source in (npz(images=images, labels=LABELS), images, list(images)):
        assert np.array_equal(pixels := originals(source), COLOUR) and pixels.dtype.isnative


def test_an_array_too_large_for_memory_is_read_through_a_temporary_file(npz, originals, monkeypatch):
    monkeypatch.setattr("cvlesson.readers.limits.HELD_BYTES", 0)
    assert np.array_equal(originals(npz(images=COLOUR, labels=LABELS)), COLOUR)


@pytest.mark.parametrize("labels", [LABELS[:, None], np.eye(2)[LABELS], LABELS * 1.0, LABELS.astype("S1")])
def test_labels_may_be_a_column_one_hot_floats_or_text(npz, labels):
    rows = load_path(npz(COLOUR, labels)).images
    assert rows.classes == ("0", "1") and rows.labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize("keys", ["x_train y_train x_test y_test", "trainX trainY testX testY", "x y test_x test_y"])
def test_keys_per_split_give_the_split(npz, keys):
    rows = load_path(
        npz(**dict(zip(keys.split(), (COLOUR[:4], LABELS[:4], COLOUR[4:], LABELS[4:]), strict=True)))
    ).images
    assert np.array_equal(rows.pixels(), COLOUR) and rows.splits.tolist() == [TRAIN] * 4 + [TEST] * 2


def test_an_archives_own_classes_splits_ids_and_groups_are_kept(npz):
    parts, ids = ["train", "validation", "test"] * 2, list("uvwxyz")
    path = npz(images=COLOUR, labels=LABELS, classes=["wide", "tall"], parts=parts, ids=ids, groups=[9, 9, 4, 4, 5, 5])
    rows = load_path(path).images
    assert (rows.classes, rows.ids.tolist(), rows.groups.tolist()) == (("wide", "tall"), ids, [2, 2, 0, 0, 1, 1])
    assert rows.splits.tolist() == [TRAIN, VALIDATION, TEST] * 2


def test_features_that_make_no_square_stay_as_they_are(npz):
    features = np.random.default_rng(0).normal(size=(6, 200)).astype(np.float32)
    rows = load_path(npz(images=features, labels=LABELS)).images
    assert np.array_equal(rows.pixels(), features[:, None, :, None]) and rows.default_size is None


def test_minus_one_is_a_class_unless_the_data_confirms_that_it_is_no_label(npz):
    loaded = load_arrays(COLOUR, [0, 1, -1, 0, 1, -1])
    assert loaded.images.classes == ("-1", "0", "1") and loaded.notes[0].level == "warning"
    assert load_arrays(COLOUR, 2 * LABELS - 1).notes == []
    withheld = npz(x_train=COLOUR[:4], y_train=LABELS[:4], x_test=COLOUR[4:], y_test=[-1, -1])
    assert load_path(withheld).skipped == {"no label": ["4", "5"]}
    named = npz(images=COLOUR, labels=[0, 1, -1, 0, 1, 1], classes=["a", "b"])
    assert load_path(named).skipped == {"no label": ["2"]}


def test_two_indices_with_one_name_stay_two_classes(npz):
    images = load_path(npz(images=COLOUR, labels=np.arange(6) % 3, classes=["crane", "cat", "crane"])).images
    assert images.classes == ("crane (0)", "cat", "crane (2)") and images.labels.tolist() == [0, 1, 2] * 2


def test_an_archives_other_arrays_describe_the_images(npz):
    images = load_path(npz(images=COLOUR, labels=LABELS, site=list("aabbcc"), weights=np.ones((3, 3)))).images
    assert {name: values.tolist() for name, values in images.columns.items()} == {"site": list("aabbcc")}


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"images": COLOUR * np.nan}, "key images: some pixels are NaN"),
        ({"images": COLOUR.astype(object)}, "key images: it holds pickled"),
        ({"images": np.zeros((6, 5, 5, 2))}, "1, 3 or 4 channels"),
        ({"images": COLOUR.astype(str)}, "not pixels"),
        ({"images": np.random.default_rng(0).random((6, 5, 5, 4))}, "does not look like alpha"),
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


def test_what_is_read_whole_must_fit_in_the_memory_that_may_be_used(npz, refusal, monkeypatch):
    monkeypatch.setattr("cvlesson.readers.limits.memory", lambda: COLOUR.nbytes)
    assert "a third of the memory" in refusal(npz(images=np.asfortranarray(COLOUR), labels=LABELS))


def test_qmnist_has_its_class_first_among_eight_numbers(put, tmp_path, pictures):
    facts = np.column_stack([np.arange(12) % 3, np.full((12, 7), 2000)]).astype(">i4")
    put("qmnist-train-labels-idx2-int", content=struct.pack(">HBB2I", 0, 12, 2, 12, 8) + facts.tobytes())
    put("qmnist-train-images-idx3-ubyte", content=idx(pictures))
    assert np.array_equal(load_path(tmp_path).images.labels, facts[:, 0])


def test_an_idx_folder_gives_its_split_and_a_file_its_own_rows(put, tmp_path, pictures):
    labels = np.arange(12) % 3
    for prefix, rows in (("train", slice(8)), ("t10k", slice(8, 12))):
        put(f"raw/{prefix}-labels-idx1-ubyte", content=idx(labels[rows]))
        put(f"raw/{prefix}-images-idx3-ubyte", content=idx(pictures[rows]))
        packed = put(f"raw/{prefix}-images-idx3-ubyte.gz", content=gzip.compress(idx(pictures[rows])))
    rows = load_path(tmp_path).images
    assert np.array_equal(rows.pixels()[..., 0], pictures) and np.array_equal(rows.labels, labels)
    assert rows.splits.tolist() == [TRAIN] * 8 + [TEST] * 4
    assert np.array_equal(load_path(packed).images.pixels()[..., 0], pictures[8:])

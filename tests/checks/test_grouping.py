"""Sources are found from whatever evidence there is, and unrelated images are left alone."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from samples import arrows, reshot
from scipy.sparse.csgraph import connected_components
from skimage import data as bundled
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import cvlesson
from cvlesson.data.groups import joined


def groups_of(source, labels=None, **options):
    return cvlesson.load(source, labels, **options).dataset.images.groups


def as_bytes(values):
    return np.clip(values, 0, 255).astype(np.uint8)


def pictures(count, rng, side=32):
    coarse = rng.integers(30, 220, (count, 8, 8, 3), np.uint8)
    return np.array([cv2.resize(image, (side, side), interpolation=cv2.INTER_CUBIC) for image in coarse])


def noisy(images, rng, sigma=2):
    return as_bytes(images + rng.normal(0, sigma, images.shape))


def crops():
    """Tiles of real photos that do not overlap, without the flat ones."""
    photos = [getattr(bundled, name)() for name in ("astronaut", "coffee", "chelsea", "immunohistochemistry")]
    tiles = [
        photo[top : top + 48, left : left + 48]
        for photo in photos
        for top in range(0, len(photo) - 48, 48)
        for left in range(0, photo.shape[1] - 48, 48)
    ]
    return np.array([tile for tile in tiles if tile.std(axis=(0, 1)).min() > 12])


def patients(rng, count=20, shots=6):
    """Only a patient's tone tells who it is."""
    sources = np.arange(count).repeat(shots)
    blotches = (pictures(len(sources), rng, 24)[..., :1] - 125.0) / 4
    return noisy(rng.integers(40, 215, (count, 1, 1, 3))[sources] + blotches, rng), sources


def write(images, names):
    for image, name in zip(images, names, strict=True):
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path("data", name))


def write_table(images, labels, rng, **columns):
    names = [f"{number:010x}.png" for number in rng.integers(2**40, size=len(images))]
    write(images, names)
    rows = [("path", "label", *columns), *zip(names, labels, *columns.values(), strict=True)]
    Path("data/labels.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("count", "shots"), [(200, 4), (10, 20), (3, 20), (6, 120), (8, 3)])
def test_shots_of_one_object_form_one_group(rng, count, shots):
    sources = rng.permutation(np.arange(count).repeat(shots))
    images = noisy(pictures(count, rng)[sources], rng)
    assert adjusted_rand_score(sources, groups_of(images, rng.integers(0, 2, len(sources)))) == 1


EDITS = {
    "recompressed": lambda image: cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 1),
    "darkened": lambda image: as_bytes(0.8 * image),
    "mirrored": lambda image: image[:, ::-1],
    "turned": np.rot90,
    "rescaled": lambda image: cv2.resize(cv2.resize(image, (30, 30), interpolation=cv2.INTER_AREA), (48, 48)),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_few_edited_copies_are_found_among_real_photos(edit):
    originals = crops()
    copied = np.arange(0, len(originals), len(originals) // 10)[:10]
    images = np.concatenate([originals, [EDITS[edit](originals[row]) for row in copied]])
    groups = groups_of(images, np.r_[: len(originals), copied] % 2)
    assert (groups[copied] == groups[-10:]).sum() >= 9
    assert len(set(groups)) >= 0.97 * len(originals)


def test_the_shuffled_frames_of_a_video_stay_together(rng):
    scenes = [cv2.resize(image, (64, 160), interpolation=cv2.INTER_CUBIC) for image in pictures(10, rng, 8)]
    frames = np.array([scene[top : top + 64] for scene in scenes for top in range(60)])
    order = rng.permutation(len(frames))
    assert adjusted_rand_score(order // 60, groups_of(noisy(frames[order], rng), order // 60 % 2)) > 0.9


def test_unrelated_images_are_left_alone(rng):
    digits = load_digits()
    patterns = as_bytes(rng.normal(128, 20, (5, 16, 16)).repeat(60, axis=0) + rng.normal(0, 30, (300, 16, 16)))
    for images, labels in [
        (as_bytes(15 * digits.images[:600]), digits.target[:600]),
        (as_bytes(15 * digits.images[:600]), rng.permutation(digits.target[:600])),
        (patterns, np.arange(300) // 60),
        arrows(60),
        (pictures(20, rng), np.arange(20) % 2),
    ]:
        assert len(set(groups_of(images, labels))) >= 0.9 * len(images)


def test_the_lessons_blocks_are_not_grouped_when_read_back(cli):
    cli("generate --count 300 --out blocks")
    assert cli.tables("show --data blocks --fail-on leak")["groups"][0]["groups"] == 0


def test_many_small_classes_are_not_taken_for_sources(rng):
    labels = np.arange(40).repeat(8)
    images = as_bytes(0.5 * pictures(40, rng)[labels] + 0.5 * pictures(len(labels), rng))
    assert len(set(groups_of(images, labels))) == len(images)


@pytest.mark.parametrize(("classes", "shots"), [(30, 5), (3, 40)])
def test_where_each_class_is_one_source_the_split_is_made_and_the_leak_gate_fails(cli, classes, shots):
    np.savez("objects.npz", images=reshot(classes, shots)[0], labels=np.arange(classes).repeat(shots))
    found = cli.json("normalize --data objects.npz --repr norm --probe nearest --fail-on leak", status=1)
    assert found["tables"]["accuracy"][0]["nearest"] == 1
    assert "one-source" in [note["code"] for note in found["notes"]]
    assert "No leak" not in " ".join(found["summary"])


def test_tiny_classes_of_one_source_stay_grouped_among_the_rest():
    images, labels = reshot(62, 4)
    labels[-8:] = np.repeat([2, 3], 4)
    assert len(set(groups_of(images, labels))) == 62


def test_groups_depend_on_neither_the_order_of_rows_nor_an_added_image(rng):
    images = np.concatenate([crops(), noisy(crops()[:150], rng, 8)])
    labels, order = np.r_[: len(images) - 150, :150] % 3, rng.permutation(len(images))
    groups = groups_of(images, labels)
    assert adjusted_rand_score(groups[order], groups_of(images[order], labels[order], jobs=1)) == 1
    assert adjusted_rand_score(groups[1:], groups_of(images[1:], labels[1:])) > 0.9


def test_a_column_of_any_name_is_used_and_traits_are_not(cli, rng):
    images, sources = patients(rng)
    traits = {"age": 30 + sources, "sexe": sources // 2 % 2, "site": rng.integers(0, 9, 20)[sources]}
    write_table(images, sources % 2, rng, 患者=sources, copy_of_label=sources % 2, **traits)
    (row,) = cli.tables("show --data data")["groups"]
    assert (row["groups"], row["evidence"]) == (20, "the column 患者")


def test_columns_that_the_images_do_not_confirm_group_nothing(cli, rng):
    images, labels = arrows(60, colour=True)
    write_table(images, labels, rng, batch=rng.integers(0, 30, 180), kind=labels, scanner=[1] * 178 + [2, 2])
    assert cli.tables("show --data data")["groups"][0]["groups"] == 0


def test_a_trait_that_all_shots_of_an_object_share_is_not_their_source(cli, rng):
    sources = np.arange(60).repeat(4)
    write_table(noisy(pictures(60, rng)[sources], rng), sources % 2, rng, Alter=rng.integers(0, 15, 60)[sources])
    (row,) = cli.tables("show --data data")["groups"]
    assert (row["groups"], row["evidence"]) == (60, "pixel likeness")


@pytest.mark.parametrize(
    ("pattern", "evidence"),
    [
        ("{label}/p{source}_{shot}.png", "file name"),
        ("{label}/{within:03}-{shot:03}.png", "file name"),  # the numbers start anew in each class
        ("{label}/case{source}img{shot}.png", "file name"),
        ("{label}/{row}_scan_{source}x_v2.png", "file name"),
        ("{label}/visit {source}/{shot}.png", "folder"),
    ],
)
def test_paths_name_the_source(cli, rng, pattern, evidence):
    images, sources = patients(rng)
    fields = [{"row": row, "source": source, "within": source // 2} for row, source in enumerate(sources)]
    write(images, [pattern.format(label="ab"[f["source"] % 2], shot=f["row"] % 6, **f) for f in fields])
    (row,) = cli.tables("show --data data")["groups"]
    assert (row["groups"], row["largest"]) == (20, 6)
    assert evidence in row["evidence"]


def test_names_that_start_anew_in_each_split_are_no_leak(cli, rng):
    images, sources = patients(rng, 40)
    splits = np.where(sources < 20, "train", "test")
    write(images, [f"{splits[n]}/{'ab'[s % 2]}/{s % 20}_{n % 6}.png" for n, s in enumerate(sources)])
    assert cli.tables("show --data data --fail-on leak")["groups"][0]["groups"] == 40


def test_exif_times_group_the_photos_of_one_visit(cli, rng):
    images, sources = patients(rng)
    for image, source, number in zip(images, sources, rng.permutation(len(images)), strict=True):
        exif = Image.Exif()
        exif[0x0110] = "Camera"
        exif.get_ifd(0x8769)[0x9003] = f"2024:05:01 {source:02}:{number // 60:02}:{number % 60:02}"
        Path("data", "ab"[source % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"data/{'ab'[source % 2]}/{number}.jpg", exif=exif, quality=95)
    (row,) = cli.tables("show --data data")["groups"]
    assert row["groups"] == 20
    assert row["evidence"].startswith("EXIF times")


@pytest.mark.parametrize("column", ["group", "patient"])
@pytest.mark.parametrize("kind", ["blank", "title card"])
def test_a_frame_that_every_patient_has_joins_none_of_them(cli, rng, column, kind):
    images, sources = patients(rng)
    images[::6] = 0 if kind == "blank" else pictures(1, rng, 24)
    write_table(images, sources % 2, rng, **{column: sources})
    (row,) = cli.tables("show --data data --fail-on leak")["groups"]
    assert (row["groups"], row["largest"]) == (20, 6)


def test_likeness_and_exact_copies_still_join_given_groups(rng):
    images, labels = reshot(30, 4)
    images[5] = images[0]
    groups = groups_of(images, labels, groups=np.arange(120))
    assert len(set(groups)) == 30
    assert groups[5] == groups[0]


def test_too_few_sources_is_an_error_that_names_the_evidence(cli, rng):
    images, sources = patients(rng, 2)
    write_table(images, [0, 1] * 6, rng, patient=sources)
    error = cli.refusal("show --data data --group-by patient")
    assert "2 sources" in error
    assert "the column patient" in error
    assert "--group-by none" in error


@settings(max_examples=25)
@given(st.integers(8, 40), st.sampled_from([(1, 5), (3, 3), (8, 8), (9, 40, 3)]), st.integers(2, 256), st.data())
def test_identical_images_share_a_group_in_any_set(count, shape, values, data):
    images = np.random.default_rng(count).integers(0, values, (count, *shape)).astype(np.uint8)
    images[0].flat[:6] = 0, 0, 0, 255, 255, 255
    copy = data.draw(st.integers(1, count - 1))
    images[copy] = images[0]
    groups = groups_of(images, np.arange(count) % 2)
    assert groups[copy] == groups[0]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=20))
def test_joined_groups_are_the_connected_components(pairs):
    first, second = np.transpose(pairs)
    expected = connected_components((first[:, None] == first) | (second[:, None] == second))[1]
    assert adjusted_rand_score(expected, joined(first, second)) == 1


@pytest.mark.network
def test_the_network_finds_zoomed_and_turned_copies_of_real_photos(rng):
    originals = crops()[::3]
    sources = np.arange(len(originals)).repeat(3)
    moves = [cv2.getRotationMatrix2D((24, 24), rng.uniform(-15, 15), rng.uniform(1.1, 1.3)) for _ in sources]
    images = np.array([cv2.warpAffine(originals[s], move, (48, 48)) for s, move in zip(sources, moves, strict=True)])
    groups = groups_of(images, sources % 2, model="auto").reshape(-1, 3)
    assert (groups == groups[:, :1]).all(axis=1).mean() > 0.9
    assert len(set(groups.ravel())) > 0.5 * len(originals)  # tiles of one photo may join too

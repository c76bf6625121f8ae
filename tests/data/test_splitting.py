from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import arrows, write_folder, write_leaky

import cvlesson
from cvlesson.data.image_set import ImageSet
from cvlesson.data.split import Split
from cvlesson.data.splitting import Sizes, assign, folds, split_at
from cvlesson.utils.arrays import TEST


def rows_of(labels, groups=None, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (len(labels), 4, 4, 1), np.uint8)
    return ImageSet.of(pixels, np.asarray(labels), groups=groups)


@given(
    st.lists(st.integers(5, 60), min_size=2, max_size=8), st.integers(), st.sampled_from(["60/20/20", "8/0/2", "8/1/1"])
)
def test_splits_have_exact_sizes_and_classes_in_proportion(sizes, seed, split):
    rows = rows_of(np.repeat(np.arange(len(sizes)), sizes))
    counts = Sizes.parse(split).counts(len(rows))
    splits = assign(rows, counts, seed)
    assert np.bincount(splits, minlength=4).tolist() == counts
    for label, size in enumerate(sizes):
        own = np.bincount(splits[rows.labels == label], minlength=4)
        assert own[0] >= 1
        assert np.abs(own - np.array(counts) * size / len(rows)).max() <= 2 + len(sizes) * size / len(rows)


@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 25)), min_size=10, max_size=150), st.integers())
def test_groups_stay_whole_in_splits_and_in_folds(pairs, seed):
    labels, groups = np.array([*pairs, (0, 30), (1, 31), (2, 32)]).T
    rows = rows_of(labels, groups)
    splits = assign(rows, Sizes.parse("60/20/20").counts(len(rows)), seed)
    assert set(splits) == {0, 1, 2}
    assert all(len(set(splits[groups == group])) == 1 for group in groups)
    for fit, held in Split(rows, seed).cross_validation(np.flatnonzero(splits != TEST)):
        assert not set(groups[fit]) & set(groups[held])
        assert sorted([*fit, *held]) == np.flatnonzero(splits != TEST).tolist()


def test_a_bulky_group_trains():
    groups = np.r_[np.zeros(50, int), np.arange(1, 51)]
    for seed in range(10):
        splits = assign(rows_of(np.arange(100) % 2, groups), [60, 20, 20], seed)
        assert np.bincount(splits).tolist() == [60, 20, 20]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("splits", [[0, 0, 0, 1, 2], [0, 0, 0, 0, 2]], ids=["validation", "no validation"])
def test_test_rows_cannot_change_what_is_fitted_or_chosen(cli, dtype, splits):
    images, labels = arrows(25, size=(10, 10))
    images, splits = images.astype(dtype), np.array(["train", "validation", "test"])[np.resize(splits, len(labels))]
    test = splits == "test"

    def choices(name):
        np.savez(f"{name}.npz", images=images, labels=labels, parts=splits)
        data = f"--data {name}.npz --force"
        grid = cli.tables("sweep", data, "--repr scale,standardize,whiten:2/5/9 --save recipe.npz")
        with np.load("recipe.npz") as recipe:
            fitted = {key: array.tobytes() for key, array in recipe.items()}
        search = cli.tables("sweep", data)
        tried = cli.tables("augment", data, "--try vflip --try jitter --try noise")
        scores = [found["result"][0]["test"] for found in (grid, search, tried)]
        return (
            fitted,
            grid["candidates"],
            search["candidates"],
            *map(tried.get, ("labels", "benefit", "policy")),
        ), scores

    before, scores_before = choices("before")
    images[test] = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, images[test].shape)
    labels[test] = "up"
    after, scores_after = choices("after")
    assert before == after
    assert scores_before != scores_after


def test_every_class_with_enough_groups_trains_and_is_tested():
    for seed in range(20):
        groups = np.repeat(np.arange(50), np.random.default_rng(seed).integers(3, 20, 50))
        splits = assign(rows_of(groups // 5, groups), Sizes.parse("60/20/20").counts(len(groups)), seed)
        assert set(groups[splits == 0] // 5) == set(groups[splits == TEST] // 5) == set(range(10))


def test_unused_rows_stay_out_of_repeats(cli):
    cli("generate --count 300 --split 150/50/50 --out own.npz")
    dataset = cvlesson.load("own.npz", repeats=2).dataset
    assert all((dataset.repeat(number).split.parts == 3).tolist() == [False] * 250 + [True] * 50 for number in (0, 1))


@given(st.integers(), st.booleans())
def test_the_order_of_rows_does_not_matter(seed, grouped):
    rng = np.random.default_rng(0)
    images = rows_of(rng.integers(0, 3, 90), rng.integers(0, 50, 90) if grouped else None)
    order = rng.permutation(90)
    moved = images.take(order)
    moved = replace(moved, groups=None if moved.groups is None else 49 - moved.groups)
    assert np.array_equal(assign(images, [54, 18, 18], seed)[order], assign(moved, [54, 18, 18], seed))
    assert np.array_equal(folds(images, 5, seed)[order], folds(moved, 5, seed))


@given(st.integers(), st.integers(2, 30))
def test_an_added_image_moves_few_others(seed, classes):
    images, sizes = rows_of(np.random.default_rng(classes).integers(0, classes, 601)), Sizes.parse("60/20/20")
    before, after = split_at(images.take(slice(600)), sizes, seed), split_at(images, sizes, seed)
    assert (before != after[:600]).sum() <= 6


def test_neither_names_nor_the_file_format_change_the_split(cli):
    images, labels = arrows(20)
    write_folder(Path("photos"), images, labels)
    write_folder(Path("renamed"), images[::-1], labels[::-1])
    np.savez("floats.npz", images=images.astype(np.float32), labels=labels)
    tested = [cvlesson.load(name, group_by="none").part("test")[0] for name in ("photos", "renamed", "floats.npz")]
    assert len({frozenset(image.astype(np.uint8).tobytes() for image in test) for test in tested}) == 1


def test_a_sources_own_split_is_kept_and_scored_without_its_leak_too(cli):
    tables = cli.tables("normalize --repr norm --probe nearest --data", write_leaky("leaky.npz"))
    (row,), (data,) = tables["accuracy"], tables["data"]
    assert (data["train"], data["test"]) == (160, 120)
    assert row["nearest"] > 0.75 > 0.6 > row["nearest_clean"]


def test_a_source_without_validation_hands_over_the_fifth_that_choices_use(tmp_path):
    images, labels = arrows(20)
    np.savez(tmp_path / "own.npz", x_train=images[::2], y_train=labels[::2], x_test=images[1::2], y_test=labels[1::2])
    data = cvlesson.load(tmp_path / "own.npz", group_by="none")
    ids = [data.ids(name).tolist() for name in ("train", "validation", "test")]
    assert (list(map(len, ids)), sorted(number for own in ids for number in own)) == ([24, 6, 30], list(range(60)))


def test_the_winner_is_fitted_on_all_of_train_where_there_is_no_validation(cli):
    images, labels = arrows(20)
    np.savez("own.npz", x_train=images[::2], y_train=labels[::2], x_test=images[1::2], y_test=labels[1::2])
    cli("sweep --data own.npz --repr center --probe nearest:1/3 --save recipe.npz")
    assert np.abs(cvlesson.load_recipe("recipe.npz").transform(images[::2]).mean(axis=0)).max() < 1e-4


def test_repeats_draw_fresh_splits_and_known_groups_stay_whole():
    images, labels = arrows(20)
    groups = np.arange(60) // 2
    dataset = cvlesson.load(images, labels, groups=groups, repeats=3).dataset
    splits = [dataset.repeat(number).split.parts for number in range(3)]
    assert len({splits.tobytes() for splits in splits}) == 3
    assert all(np.array_equal(splits[::2], splits[1::2]) for splits in splits)
    assert np.array_equal(splits[0], cvlesson.load(images, labels, groups=groups).dataset.split.parts)


def test_uneven_classes_are_scored_balanced(cli):
    images, labels = arrows(70)
    keep = np.r_[0:70, 140:160]
    np.savez("uneven.npz", images=images[keep], labels=labels[keep])
    assert cli.json("normalize --data uneven.npz --repr raw")["run"]["metric"] == "balanced"
    assert cli.json("normalize --data uneven.npz --repr raw --metric accuracy")["run"]["metric"] == "accuracy"


def test_an_uneven_test_set_is_scored_balanced_beside_an_even_training_set(cli):
    images, labels = arrows(70)
    train, test = np.r_[0:20, 140:160], np.r_[20:70, 160:170]
    np.savez("own.npz", x_train=images[train], y_train=labels[train], x_test=images[test], y_test=labels[test])
    assert cli.json("normalize --data own.npz --repr raw")["run"]["metric"] == "balanced"


def test_a_rare_class_is_named(cli):
    images, labels = arrows(100)
    np.savez("rare.npz", images=images[:205], labels=labels[:205])
    found = cli.json("sweep --data rare.npz --repr raw --group-by none")
    (note,) = [note for note in found["notes"] if note["code"] == "rare-class"]
    assert " up" in note["text"]
    assert found["tables"]["result"][0]["high"] - found["tables"]["result"][0]["low"] < 0.4

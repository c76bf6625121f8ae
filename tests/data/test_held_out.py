"""Which images are held out, and what is said of the scores on them."""

import numpy as np
import pytest
from samples import arrows
from scenes import clouds, weaves

import cvlesson


@pytest.fixture
def own_split(cli):
    labels = np.arange(120) % 2
    parts = np.repeat(["train", "validation", "test"], [60, 30, 30])
    np.savez("cloth.npz", images=weaves(labels, strength=3), labels=labels, parts=parts)
    return "cloth.npz"


def test_repeats_start_with_the_sources_own_split(own_split):
    assert [int(each) for each in cvlesson.load(own_split, repeats=3).ids("test")] == list(range(90, 120))


def test_repeats_change_nothing_in_the_saved_recipe(cli, own_split):
    for repeats in (1, 4):
        cli(f"sweep --data {own_split} --repr pca:2/3/5/8 --repeats {repeats} --save {repeats}.npz")
    images = np.load(own_split)["images"]
    once, repeated = (cvlesson.load_recipe(name).transform(images) for name in ("1.npz", "4.npz"))
    np.testing.assert_array_equal(repeated, once)
    cli(f"normalize --data {own_split} --recipe 4.npz --fail-on leak")


@pytest.mark.parametrize("seed", range(4))
def test_a_few_large_groups_go_to_train_so_that_many_sources_are_scored(seed):
    groups = np.concatenate([np.arange(4).repeat(40), np.arange(4, 144)])
    data = cvlesson.load(clouds(300, side=12), groups % 2, groups=groups, seed=seed)
    assert set(range(160)) <= {int(each) for each in data.ids("train")}
    assert [len(data.ids(part)) for part in ("validation", "test")] == pytest.approx([60, 60], abs=3)


def test_groups_that_are_all_large_still_fill_every_split():
    data = cvlesson.load(clouds(200, side=12), np.arange(200) // 20 % 2, groups=np.arange(200) // 20)
    assert [len(data.ids(part)) for part in ("train", "validation", "test")] == [120, 40, 40]


def test_the_gain_leaves_out_repeats_that_chose_another_candidate():
    once, twice = (
        cvlesson.search(cvlesson.load(*arrows(30), seed=2, repeats=repeats, group_by="none"), probes="nearest").tables
        for repeats in (1, 2)
    )
    (chosen,) = [row for row in twice["candidates"] if row["chosen"]]
    assert chosen["chosen_share"] == 0.5
    assert [row["repr"] for row in twice["gain"]] == [chosen["repr"]]
    assert twice["gain"] == once["gain"]

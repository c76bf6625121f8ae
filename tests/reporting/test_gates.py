import json
from pathlib import Path

import numpy as np
import pytest
from answers import fell, gate
from samples import write_leaky
from scenes import codes

import cvlesson


def patterns(counts, signal=20.0, seed=0):
    """Each class is noise over a pattern of its own. With no signal there is nothing to learn."""
    labels = np.repeat(np.arange(len(counts)), counts)
    means = 128 + signal * np.random.default_rng(0).normal(size=(len(counts), 12, 12))
    images = means[labels] + np.random.default_rng(seed + 1).normal(0, 30, (len(labels), 12, 12))
    return {"images": images.clip(0, 255).astype(np.uint8), "labels": labels}


def store_baseline(cli, command):
    Path("old.json").write_text(cli(command, "--format json").stdout)


def test_gates_say_which_failed_and_by_how_much(cli):
    low = gate(cli.json("normalize --min-score 0.95", status=1), "min-score")
    assert (low["passed"], low["value"], low["limit"]) == (False, 0.925, 0.95)
    said = cli("normalize --min-score 0.95", status=1).stderr
    assert all(part in said for part in ("--min-score", "0.9250", "0.0250"))
    broken = gate(cli.json("augment --try rot90 --fail-on break", status=1), "break")
    assert (broken["passed"], broken["value"], broken["limit"]) == (False, 1, 0)
    assert all(part in broken["detail"] for part in ("rot90", "160"))
    cli("augment --try shift --try rot90:relabel --fail-on break")
    rows = cli.json("sweep --min-score 0.925 --fail-on leak")["tables"]["gates"]
    assert [(row["gate"], row["passed"]) for row in rows] == [("min-score", True), ("leak", True)]
    assert (rows[0]["value"], rows[0]["limit"]) == (0.925, 0.925)


def test_the_api_takes_the_gates_too():
    lesson = cvlesson.load_lesson()
    assert [cvlesson.search(lesson, min_score=score).passed for score in (0.9, 0.95)] == [True, False]


def test_a_leak_fails_until_the_split_is_replaced_on_purpose(cli):
    leaky = write_leaky("leaky.npz")
    cli("show --fail-on leak --data", leaky, status=1)
    cli("sweep --repr raw --fail-on leak --repeats 2 --data", leaky, status=1)
    cli("show --fail-on leak --split 60/20/20 --data", leaky)


@pytest.mark.parametrize("command", ["sweep", "normalize"])
def test_leaked_images_do_not_reach_a_minimum(cli, command):
    found = cli.json(command, "--repr raw --probe nearest --min-score 0.7 --data", write_leaky("leaky.npz"), status=1)
    assert found["run"]["score"]["value"] > 0.7 > found["tables"]["gates"][0]["value"]


def test_a_fall_behind_leaked_images_is_seen(cli):
    data = patterns([90, 90])
    parts = np.resize(["train", "train", "test"], 180)
    np.savez("data.npz", **data, parts=parts)
    command = "sweep --data data.npz --repr raw --probe nearest"
    store_baseline(cli, command)
    noise = patterns([90, 90], signal=0)
    copies = {name: np.concatenate([values, *[values[parts == "train"]] * 4]) for name, values in noise.items()}
    np.savez("data.npz", **copies, parts=np.r_[parts, ["test"] * 480])
    assert fell(cli.json(command, "--against old.json", status=1))


def test_repeats_do_not_hide_a_poor_score_on_the_sources_own_test_set(cli):
    train, test = patterns([100, 100]), patterns([20, 20], signal=0, seed=1)
    np.savez("own.npz", x_train=train["images"], y_train=train["labels"], x_test=test["images"], y_test=test["labels"])
    found = cli.json("sweep --data own.npz --repr raw --repeats 3 --min-score 0.8", status=1)
    assert found["tables"]["result"][0]["test"] > 0.8 > found["tables"]["gates"][0]["value"]


def test_a_test_set_of_nothing_but_copies_cannot_be_judged(cli):
    images, labels = patterns([30, 30]).values()
    np.savez("own.npz", x_train=images, y_train=labels, x_test=images[::3], y_test=labels[::3])
    assert "--split" in cli.refusal("sweep --data own.npz --repr raw --min-score 0.5")


def test_noise_does_not_pass_a_minimum_that_the_majority_reaches(cli):
    np.savez("noise.npz", **patterns([150, 50], signal=0))
    assert "--min-score" in cli.refusal("sweep --data noise.npz --repr raw --min-score 0.6")


@pytest.mark.parametrize("command", ["normalize --probe threshold", "sweep"])
def test_against_fails_on_a_fall_beyond_noise_only(cli, command):
    Path("old.json").write_text(cli(command, "--repr norm --format json").stdout, encoding="utf-16")
    cli(command, "--repr norm --against old.json --seed 7")
    for seed in ("", "--seed 7"):
        assert fell(cli.json(command, "--repr raw --against old.json", seed, status=1))
    assert "--metric accuracy" in cli.refusal(command, "--against old.json --metric balanced")


@pytest.mark.parametrize("command", ["normalize", "sweep", "augment", "report"])
def test_against_a_report_each_command_meets_its_own_score(cli, command):
    store_baseline(cli, "report")
    row = gate(cli.json(command, "--against old.json"), "against")
    assert row["detail"].count(f"{row['value']:.4f}") == 2  # then and now


def test_against_can_fail_with_two_repeats(cli, digits):
    store_baseline(cli, f"sweep --repr raw --repeats 2 --data {digits}")
    cli("sweep --repr pool:8 --repeats 2 --against old.json --data", digits, status=1)


def test_a_rare_class_hides_no_collapse_and_changed_data_is_named(cli):
    command = "sweep --data data.npz --repr raw --probe mean"
    np.savez("data.npz", **patterns([100, 100, 100, 5]))
    store_baseline(cli, command)
    np.savez("data.npz", **patterns([100, 100, 100, 5], signal=0))
    found = cli.json(command, "--against old.json", status=1)
    assert fell(found)
    assert "baseline" in codes(found)


def test_a_baseline_must_be_of_the_same_task(cli):
    data = patterns([30, 30])
    np.savez("data.npz", **data, classes=["tall", "wide"])
    np.savez("other.npz", **data, classes=["cat", "dog"])
    store_baseline(cli, "sweep")
    assert "lesson" in cli.refusal("sweep --data data.npz --repr raw --against old.json")
    store_baseline(cli, "sweep --data other.npz --repr raw")
    assert "cat, dog" in cli.refusal("sweep --data data.npz --repr raw --against old.json")


def test_a_baseline_at_chance_can_hold_nothing_to_it(cli):
    np.savez("noise.npz", **patterns([50, 50], signal=0))
    store_baseline(cli, "sweep --data noise.npz --repr raw")
    assert "--against" in cli.refusal("sweep --data noise.npz --repr raw --against old.json")


def test_against_says_when_the_model_differs(cli):
    stored = cli.json("sweep")
    stored["run"]["model"] = {"name": "resnet18", "digest": "0"}
    Path("old.json").write_text(json.dumps(stored))
    (note,) = [note for note in cli.json("sweep --against old.json")["notes"] if note["code"] == "baseline"]
    assert (note["level"], "resnet18" in note["text"]) == ("warning", True)

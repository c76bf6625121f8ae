"""Applying, saving and opening policies."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import arrows

import cvlesson
from cvlesson.data.image_set import ImageSet
from cvlesson.ops.augmentation import Augmentation, composed_copy
from cvlesson.ops.parsing import parse_call
from cvlesson.ops.policy import NetworkInput, Policy
from cvlesson.utils.arrays import Size
from cvlesson.utils.value_range import BYTE, ValueRange

CLASSES = ("down", "left", "up")


def entry(text, probability=1.0, remap=(), excluded=()):
    return Augmentation(parse_call("transform", text), bool(remap or excluded), remap, excluded, None, probability)


def policy_of(*entries, **fields):
    return Policy(entries, CLASSES, Size(16, 16), BYTE)._replace(**fields)


SWAP = policy_of(entry("vflip", 0.5, ((0, 2), (2, 0)), (1,)))


@pytest.mark.parametrize("one_of", [None, 0.5], ids=["version 2", "version 1"])
@pytest.mark.parametrize("by_name", [True, False])
def test_classes_are_excluded_and_labels_remapped(one_of, by_name):
    images, names = arrows(60)
    labels = names if by_name else np.searchsorted(CLASSES, names)
    copies, new_labels = SWAP._replace(probability=one_of).apply(images, labels, seed=0)
    flipped = (copies != images).any(axis=(1, 2, 3))
    assert copies.dtype == np.uint8
    assert np.array_equal(copies[flipped], images[flipped, ::-1])
    assert np.array_equal(new_labels != labels, flipped)
    assert not flipped[names == "left"].any()
    assert flipped[names != "left"].mean() == pytest.approx(0.5, abs=0.12)
    assert set(new_labels[flipped & (names == "up")].tolist()) == {"down" if by_name else 0}


@given(st.integers(0, 2**32), st.permutations(range(3)))
def test_a_label_follows_its_image_through_any_composition(seed, order):
    """The label is the corner that a dot is in, so the pixels say what it must be."""
    corners = np.eye(4, dtype=np.uint8).reshape(4, 2, 2, 1).repeat(8, axis=0) * 255
    remaps = {"hflip": (1, 0, 3, 2), "vflip": (2, 3, 0, 1), "rot90": (1, 3, 0, 2)}
    entries = [entry(name, 0.5, tuple(enumerate(remap))) for name, remap in remaps.items()]
    policy = policy_of(*(entries[place] for place in order), classes=tuple("abcd"))
    labels = np.arange(4).repeat(8)
    corners[:, :, :, 0] |= np.arange(32, dtype=np.uint8)[:, None, None]  # so that every image has its own draws
    copies, new_labels = policy.apply(corners, labels, seed=seed)
    assert np.array_equal(copies.reshape(32, 4).argmax(axis=1), new_labels)
    lazy = composed_copy(policy.augmentations, ImageSet.of(corners, labels), seed, 0)
    assert np.array_equal(lazy.pixels().reshape(32, 4).argmax(axis=1), lazy.labels)


def test_each_transform_has_its_own_probability():
    images = np.tile(np.array([[[10, 20]]], np.uint8), (2000, 1, 1))
    corners = policy_of(entry("hflip", 0.3), entry("invert", 0.5)).apply(images, [0] * 2000, seed=0)[0][:, 0, 0]
    shares = [(corners == value).mean() for value in (10, 20, 245, 235)]
    assert shares == pytest.approx([0.35, 0.15, 0.35, 0.15], abs=0.03)


def test_a_version_1_file_applies_as_it_did_and_is_saved_as_it_was():
    path = Path(__file__).parents[1] / "fixtures" / "policy-1.json"
    policy = cvlesson.load_policy(path)
    images = (np.arange(12 * 144).reshape(12, 12, 12) * 7 % 251).astype(np.uint8)
    copies, labels = policy.apply(images, np.arange(12) % 2, seed=5)
    # From cvlesson 0.1.0.
    assert labels.tolist() == [0, 1, 0, 1, 1, 1, 0, 1, 0, 1, 0, 1]
    assert copies[:, 3, 4].tolist() == [29, 33, 205, 222, 123, 49, 53, 238, 61, 156, 69, 73]
    assert json.loads(policy.to_json()) | {"written_by": "0.1.0"} == json.loads(path.read_text())


@pytest.mark.parametrize("text", ["noise:10", "blur:5", "jitter:2", "translate", "resized-crop", "erase", "shear"])
def test_a_strength_means_the_same_at_any_size(text):
    small = arrows(60, size=(32, 32))[0].astype(np.float32)
    policy, labels = policy_of(entry(text), size=Size(32, 32)), np.zeros(len(small), int)
    large = policy.apply(small.repeat(3, axis=1).repeat(3, axis=2), labels, seed=0)[0]
    shrunk = large.reshape(-1, 32, 3, 32, 3, 1).mean(axis=(2, 4))
    change = np.abs(policy.apply(small, labels, seed=0)[0] - small).mean()
    assert np.abs(shrunk - small).mean() == pytest.approx(change, rel=0.25)


def test_an_image_is_scaled_by_its_own_values_whatever_its_batch():
    invert = policy_of(entry("invert"))
    unit = np.linspace(-0.02, 1.004, 16).reshape(4, 4)
    copies = invert.apply([unit, unit * 255], [0, 1])[0]
    np.testing.assert_allclose(copies, [1 - unit, 255 * (1 - unit)], atol=1e-3)
    assert np.array_equal(invert.apply(unit[None] > 0.5, [0])[0][0], unit <= 0.5)
    assert invert.apply(np.full((1, 4, 4), 40_000, np.uint16), [0])[0].max() == 25_535


@pytest.mark.parametrize(
    ("white", "image"),
    [
        (255, np.linspace(-2, 2, 16)),
        (1, np.linspace(-2, 2, 16)),
        (4095, np.full(16, 5000, "u2")),
        (255, np.ones(16, "i1")),
    ],
)
def test_an_image_that_would_be_clipped_is_refused(white, image):
    with pytest.raises(cvlesson.InputError):
        policy_of(entry("brightness"), value_range=ValueRange(0.0, white)).apply(image.reshape(1, 4, 4), [0])


def test_indices_may_follow_another_order_of_classes():
    images = arrows(20)[0][:20]
    copies, labels = SWAP.apply(images, np.full(20, 2), seed=1, classes=["left", "up", "down"])
    assert np.array_equal(labels, np.where((copies != images).any(axis=(1, 2, 3)), 1, 2))


def test_a_policy_keeps_layout_and_type():
    images, labels = arrows(5, colour=True)
    policy = policy_of(entry("color-jitter"), entry("resized-crop", 0.5))
    wanted = policy.apply(images, labels, seed=3)[0]
    tensor_like = policy.apply((images / 255).astype(np.float32).transpose(0, 3, 1, 2), labels, seed=3)[0]
    np.testing.assert_allclose(tensor_like.transpose(0, 2, 3, 1) * 255, wanted, atol=0.51)


def test_a_saved_policy_opens_whole(tmp_path):
    network_input = NetworkInput(Size(8, 6), (0.5,), (0.25,), 0.1)
    policy = policy_of(*SWAP.augmentations, entry("erase:0.3:2", 0.2), network_input=network_input, evidence=("a", "b"))
    policy.save(tmp_path / "policy.json")
    assert cvlesson.load_policy(tmp_path / "policy.json") == policy


def test_the_documented_policies_open(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "augmentation.md").read_text(encoding="utf-8")
    names = []
    for text in re.findall(r"```json\n(.*?)```", page, re.DOTALL):
        (tmp_path / "policy.json").write_text(text)
        names.append(str(cvlesson.load_policy(tmp_path / "policy.json")))
    assert names == ["hflip:relabel+resized-crop:0.6", "rot180:relabel"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_edited_policy_needs_only_a_transform_a_line(tmp_path, encoding):
    stored = json.loads(SWAP.to_json())
    stored["transforms"].insert(0, {"transform": "color-jitter:hue=0.1"})
    (tmp_path / "policy.json").write_text(json.dumps(stored), encoding=encoding)
    flip, jitter = cvlesson.load_policy(tmp_path / "policy.json").augmentations
    assert (flip, jitter.probability, jitter.call.options["hue"]) == (SWAP.augmentations[0], 1, 0.1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 9', "version is 9"),
        ('"up": ', '"upp": ', "did you mean up"),
        ('"probability": 0.5', '"probability": 50', "cannot be 50"),
        ('"probability"', '"probabilty"', "did you mean probability"),
        ('"vflip",', '"vflip"', "on line"),
        ('"vflip"', '"flip"', "unknown transform"),
        ('"transforms"', '"steps"', "damaged"),
    ],
)
def test_a_mistake_in_an_edited_policy_is_named(tmp_path, old, new, message):
    (tmp_path / "policy.json").write_text(SWAP.to_json().replace(old, new))
    with pytest.raises(cvlesson.InputError, match=rf"policy\.json.*{message}"):
        cvlesson.load_policy(tmp_path / "policy.json")

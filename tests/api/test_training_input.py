"""A training loop gets the pixels, rows and policy that were judged."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from networks import write_network
from scenes import clouds, read_rows, shelve, write_rows

import cvlesson

PARTS = ("train", "validation", "test")
AS_IT_IS = {"mean": (0, 0, 0), "std": (1, 1, 1)}
COLOUR = clouds(20, side=16)
GREY = COLOUR[..., :1].repeat(3, axis=3)


def policy_with(*transforms, white=255):
    policy = {"format": "cvlesson-policy", "version": 2, "written_by": "0.2.0", "classes": ["fir", "oak"]}
    policy |= {"size": {"width": 16, "height": 16}, "levels": {"black": 0, "white": white}, "transforms": transforms}
    Path("policy.json").write_text(json.dumps(policy))
    return cvlesson.load_policy("policy.json")


def pixels(images, seed=None):
    return np.array([images.read(n, seed)[0].transpose(1, 2, 0) for n in range(len(images))])


@pytest.fixture
def saved_rows(cli):
    shelve("trees", COLOUR)
    cli("show --data trees --save-split split.csv")
    return read_rows("split.csv")


TIFFS = {
    "white at zero": (255 - GREY[..., 0], {"photometric": "miniswhite"}, GREY),
    "deep, white at zero": (~(GREY[..., 0] * np.uint16(257)), {"photometric": "miniswhite"}, GREY),
    "bytes in 16 bits": (COLOUR.astype(np.uint16), {"photometric": "rgb"}, COLOUR),
    "three grey bands": (COLOUR, {"photometric": "minisblack", "planarconfig": "contig"}, COLOUR),
    "a page a channel": (np.moveaxis(COLOUR, 3, 1), {"imagej": True, "metadata": {"axes": "CYX"}}, COLOUR),
    "a film": (np.moveaxis(COLOUR, 3, 1) * np.uint16(257), {"imagej": True, "metadata": {"axes": "TYX"}}, GREY),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_a_network_sees_a_tiff_as_the_checks_saw_it(cli, kind):
    stored, options, expected = TIFFS[kind]
    for n, image in enumerate(stored):
        path = Path("trees", ("fir", "oak")[n % 2], f"{n:02}.tif")
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, image, **options)
    cli("show --data trees --save-split split.csv")
    cli("augment --data trees --try hflip --save policy.json")
    images = cvlesson.NetworkImages("split.csv", cvlesson.load_policy("policy.json"), "test", **AS_IT_IS)
    numbers = [int(Path(row["path"]).stem) for row in read_rows("split.csv") if row["split"] == "test"]
    np.testing.assert_allclose(pixels(images), expected[numbers] / 255, atol=0.005)
    assert images.labels == [n % 2 for n in numbers]


def test_a_pixel_brighter_than_any_in_training_is_white(cli):
    image = COLOUR[0] * np.uint16(4)
    image[3, 3] = 1400
    tifffile.imwrite("hot.tif", image)
    seen = pixels(cvlesson.NetworkImages(["hot.tif"], policy_with(white=1023), **AS_IT_IS))
    np.testing.assert_allclose(seen[0], (image / 1023).clip(0, 1), atol=0.005)


@pytest.mark.parametrize("dialect", [{}, {"delimiter": ";", "encoding": "cp1252"}, {"encoding": "utf-16"}])
def test_an_edited_split_gives_a_network_the_rows_that_it_gives_the_commands(saved_rows, dialect):
    train = [row for row in saved_rows if row["split"] == "train"]
    train[0]["split"], train[1]["split"], train[2]["split"] = "dev", "TEST", "unused"
    train[3]["label"] = train[4]["label"] = "mélèze"
    write_rows("split.csv", saved_rows, **dialect)
    data, policy = cvlesson.load("split.csv"), policy_with({"transform": "hflip"})
    for part, count in zip(PARTS, (9, 5, 5), strict=True):
        images = cvlesson.NetworkImages("split.csv", policy, part, **AS_IT_IS)
        assert (len(images), images.classes) == (count, ("fir", "mélèze", "oak"))
        assert images.labels == data.part(part)[1].tolist()
        np.testing.assert_allclose(pixels(images), data.part(part)[0] / 255, atol=0.005)


def test_the_policy_is_applied_only_with_a_seed_and_relabels(saved_rows):
    policy = policy_with({"transform": "hflip", "remap": {"fir": "oak", "oak": "fir"}})
    images = cvlesson.NetworkImages("split.csv", policy, "train")
    (plain, label), (flipped, other) = images.read(0), images.read(0, seed=1)
    assert (plain.shape, plain.dtype, label, other) == ((3, 16, 16), np.float32, images.labels[0], 1 - label)
    np.testing.assert_allclose(flipped, plain[..., ::-1], atol=1e-6)


def test_a_seed_repeats_the_augmentation(saved_rows):
    images = cvlesson.NetworkImages("split.csv", policy_with({"transform": "noise"}), "train", size=(24, 8))
    assert pixels(images).shape == (12, 8, 24, 3)
    assert np.array_equal(pixels(images, 1), pixels(images, 1))
    assert not np.array_equal(pixels(images, 1), pixels(images, 2))


def test_a_policy_that_changes_labels_refuses_a_class_that_it_never_saw(saved_rows):
    saved_rows[0]["label"] = "yew"
    write_rows("split.csv", saved_rows)
    with pytest.raises(cvlesson.InputError, match="yew"):
        cvlesson.NetworkImages("split.csv", policy_with({"transform": "hflip", "spare": ["oak"]}), "train")


@pytest.mark.torch
def test_train_py_follows_the_policy_that_lies_beside_it(cli):
    shelve("trees", COLOUR)
    cli("report --data trees --try hflip --save ready")
    path, seen = Path("ready/policy.json"), []
    for transforms in ([], [{"transform": "vflip"}]):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"transforms": transforms}))
        images = runpy.run_path("ready/train.py")["Images"]
        seen.append([images(part)[0][0].numpy() for part in ("train", "test")])
    (plain, test), (flipped, test_again) = seen
    np.testing.assert_allclose(flipped, plain[:, ::-1], atol=1e-6)
    np.testing.assert_array_equal(test_again, test)


@pytest.mark.torch
def test_train_py_gives_a_pretrained_model_its_own_size_mean_and_deviation(cli, monkeypatch):
    import timm
    import torch

    shelve("trees", COLOUR)
    write_network("own.onnx")
    cli("report --data trees --model own.onnx --try hflip --save ready")
    own, create, batches = (
        {"input_size": (3, 40, 40), "mean": (1, 1, 1), "std": (0.01, 0.01, 0.01)},
        timm.create_model,
        [],
    )

    def untrained(name, pretrained, **options):
        model = create(name, pretrained_cfg_overlay=own, **options)
        model.register_forward_pre_hook(lambda _, given: batches.append(given[0]))
        return model

    monkeypatch.setattr(timm, "create_model", untrained)
    for words in ("--model test_resnet --steps 1 --workers 0", "--predict trees/fir/000.png"):
        monkeypatch.setattr(sys, "argv", ["train.py", *words.split()])
        runpy.run_path("ready/train.py", run_name="__main__")
    assert {batch.shape[1:] for batch in batches} == {(3, 40, 40)}
    assert float(batches[-1].mean()) == pytest.approx((COLOUR[0].mean() / 255 - 1) / 0.01, abs=1)
    assert torch.load("ready/weights.pt")["classes"] == ["fir", "oak"]

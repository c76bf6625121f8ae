"""Exported code, run against the real libraries."""

import importlib.util
import pickle
import random
import sys

import numpy as np
import pytest
from PIL import Image
from samples import arrows

from cvlesson.ops.augmentation import Augmentation, is_random
from cvlesson.ops.parsing import parse_call
from cvlesson.ops.policy import NetworkInput, Policy
from cvlesson.ops.registry import operations
from cvlesson.utils.arrays import Size
from cvlesson.utils.errors import InputError
from cvlesson.utils.value_range import BYTE, UNIT, ValueRange

CLASSES = ("down", "left", "up")
INPUT = NetworkInput(Size(20, 12), (0.5, 0.4, 0.3), (0.2, 0.25, 0.3), 0.3)
LIBRARIES = ["albumentations", pytest.param("torchvision", marks=pytest.mark.torch)]
BUILT_IN = [name for name, operation in operations("transform").items() if operation.is_built_in]


def move(text, probability=1.0, remap=(), spare=()):
    return Augmentation(parse_call("transform", text), bool(remap or spare), remap, spare, probability=probability)


def policy_of(*moves, levels=BYTE, **fields):
    return Policy(moves, CLASSES, Size(16, 16), levels, network_input=INPUT)._replace(**fields)


SWAP = move("vflip", 0.5, ((0, 2), (2, 0)), (1,))


@pytest.fixture
def exported(cli, tmp_path, monkeypatch):
    """Exports a saved policy's code and imports it, as a user does. `on_array` is `augment` for an H×W×C array."""

    def load(policy, library):
        path = tmp_path / f"exported_{len(list(tmp_path.iterdir()))}.py"
        policy.save(path.with_suffix(".json"))
        cli("augment --export", library, "--policy", path.with_suffix(".json"), "--save", path)
        assert path.read_bytes().isascii()
        module = importlib.util.module_from_spec(spec := importlib.util.spec_from_file_location(path.stem, path))
        monkeypatch.setitem(sys.modules, path.stem, module)
        spec.loader.exec_module(module)
        module.on_array, module.seed = module.augment, random.seed
        if library == "torchvision":
            import torch

            def on_array(image, label):
                tensor, label = module.augment(torch.from_numpy(image).permute(2, 0, 1), label)
                return tensor.permute(1, 2, 0).numpy(), label

            module.on_array, module.seed = on_array, torch.manual_seed
        module.seed(0)
        return module

    return load


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("size", "colour"), [((32, 32), False), ((36, 48), True)])
@pytest.mark.parametrize("name", [*BUILT_IN, "resized-crop:0.55:1.25:0.15"])
def test_exported_code_does_what_the_policy_does(exported, library, name, size, colour):
    image = arrows(1, size, colour)[0][0]
    medians = np.median(image, axis=(0, 1))
    image = (image - medians + 80).clip(0, 255).astype(np.uint8)  # so that one grey is every channel's median
    policy = policy_of(move(name), network_input=INPUT._replace(fill=80 / 255))
    images = image[None].repeat(600 if is_random(policy.augmentations[0].call) else 1, axis=0)
    ours = policy.apply(images, np.zeros(len(images), int), seed=0)[0].astype(float)
    augment = exported(policy, library).on_array
    theirs = np.array([augment(image, 0)[0] for image in images], float)
    change = np.abs(ours - images).mean()
    assert np.abs(theirs - images).mean() == pytest.approx(change, rel=0.2)
    assert np.abs(theirs.mean(axis=0) - ours.mean(axis=0)).mean() <= 0.25 * change


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("shape", [(9, 9, 1), (10, 23, 3), (31, 12, 1)])
def test_a_quarter_turn_of_an_oblong_image_is_resampled_alike(exported, library, shape):
    image, policy = np.random.default_rng(0).random(shape, np.float32), policy_of(move("rot90"))
    wanted = policy.apply(image[None], [0])[0][0]
    np.testing.assert_allclose(exported(policy, library).on_array(image, 0)[0], wanted, atol=1e-3)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("one_of", [None, 0.5], ids=["version 2", "version 1"])
@pytest.mark.parametrize("by_name", [True, False])
def test_classes_are_excluded_and_labels_remapped(exported, library, one_of, by_name):
    images, names = arrows(60)
    labels = names if by_name else np.searchsorted(CLASSES, names)
    augment = exported(policy_of(SWAP, probability=one_of), library).on_array
    copies, new_labels = map(np.array, zip(*map(augment, images, labels.tolist()), strict=True))
    flipped = (copies != images).any(axis=(1, 2, 3))
    assert copies.dtype == np.uint8
    assert np.array_equal(copies[flipped], images[flipped, ::-1])
    assert np.array_equal(new_labels != labels, flipped)
    assert not flipped[names == "left"].any()
    assert flipped[names != "left"].mean() == pytest.approx(0.5, abs=0.13)
    assert set(new_labels[flipped & (names == "up")].tolist()) == {"down" if by_name else 0}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("one_of", "shares"), [(None, [0.35, 0.15, 0.35, 0.15]), (0.5, [0.5, 0.25, 0.25, 0])])
def test_version_2_composes_where_version_1_picks_one(exported, library, one_of, shares):
    moves = (move("hflip", 0.3), move("invert", 0.5))
    policy = policy_of(*(m._replace(probability=None) for m in moves), probability=0.5) if one_of else policy_of(*moves)
    augment, image = exported(policy, library).on_array, np.array([[[10], [20]]], np.uint8)
    corners = np.array([augment(image, 0)[0][0, 0, 0] for _ in range(400)])
    assert [(corners == value).mean() for value in (10, 20, 245, 235)] == pytest.approx(shares, abs=0.07)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("levels", [BYTE, UNIT, ValueRange(0.0, 4095.0), ValueRange(-1000.0, 3000.0)], ids=str)
def test_exported_code_takes_and_refuses_the_values_that_the_policy_does(exported, library, levels):
    policy = policy_of(move("brightness"), levels=levels)
    augment, refused = exported(policy, library).on_array, 0
    for dtype, low, high in [
        *[("u1", 0, 255), ("u2", 0, 4000), ("u2", 0, 40000), ("i2", -900, 2900), ("i4", 0, 250)],
        *[("f4", 0, 1), ("f4", 0, 255), ("f4", -2, 2.5), ("f8", 0, 4000)],
    ]:
        if dtype == "u2" and levels.black < 0:
            continue
        image = np.linspace(low, high, 12).reshape(3, 4, 1).astype(dtype)
        try:
            wanted = policy.apply(image[None], [0])[0][0]
        except InputError:
            refused += 1
            with pytest.raises(ValueError, match="before normalizing"):
                augment(image, 0)
        else:
            got = augment(image, 0)[0]
            assert got.dtype == image.dtype
            np.testing.assert_allclose(got.astype(float), wanted, atol=1e-3 * (high - low) + (dtype[0] != "f"))
    assert refused < 8 and (refused or levels.black < 0)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_seed_repeats_a_run_and_everything_pickles(exported, library):
    code = exported(policy_of(SWAP, move("resized-crop", 0.5), move("color-jitter")), library)
    images, names = arrows(3, colour=True)
    rows = [(Image.fromarray(image), name) for image, name in zip(images, names, strict=True)]
    dataset, *_ = pickle.loads(pickle.dumps([code.AugmentedDataset(rows), code.augment, code.train_transform]))

    def epoch(seed):
        code.seed(seed)
        return np.array([np.asarray(dataset[row][0]) for row in range(len(dataset))])

    assert epoch(1).shape == (9, 3, 12, 20)
    assert np.array_equal(epoch(1), epoch(1))
    assert not np.array_equal(epoch(1), epoch(2))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("shape", [(30, 40), (30, 40, 3)])
def test_both_transforms_resize_and_normalize(exported, library, shape):
    code, image = exported(policy_of(move("invert")), library), np.full(shape, 51, np.uint8)
    for transform, value in ((code.eval_transform, 0.2), (code.train_transform, 0.8)):
        if library == "torchvision":
            got = transform(Image.fromarray(image)).permute(1, 2, 0).numpy()
        else:
            got = transform(image=image)["image"]
        wanted = np.broadcast_to((value - np.array(INPUT.mean)) / INPUT.std, (12, 20, 3))
        np.testing.assert_allclose(got, wanted, atol=1e-4)


@pytest.mark.torch
def test_torchvision_code_returns_the_kinds_that_it_was_given(exported):
    import torch

    augment = exported(policy_of(SWAP, move("rotate"), move("color-jitter"), move("erase")), "torchvision").augment
    pixels = arrows(1, (16, 24), colour=True)[0][0]
    for image in (
        Image.fromarray(pixels),
        Image.fromarray(pixels[..., 0]),
        Image.fromarray(pixels[..., 0] * np.uint16(257)),
    ):
        copy = augment(image, 0)[0]
        assert (copy.mode, copy.size) == (image.mode, image.size)
    for label in (torch.tensor(0), np.int32(0), 0, "down"):
        results = [augment(torch.rand(16, 24), label) for _ in range(12)]
        assert {(image.shape, type(new)) for image, new in results} == {((16, 24), type(label))}


@pytest.mark.torch
def test_the_dataset_follows_image_folders_own_order_of_classes(exported, tmp_path):
    from torchvision.datasets import ImageFolder

    for name in ("c1", "c2", "c10"):
        (tmp_path / "data" / name).mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(tmp_path / "data" / name / "a.png")
    code = exported(policy_of(move("hflip", 1, ((0, 1), (1, 0))), classes=("c1", "c2", "c10")), "torchvision")
    folder = ImageFolder(tmp_path / "data")
    assert [folder.classes[label] for _, label in code.AugmentedDataset(folder)] == ["c2", "c10", "c1"]
    assert "classes=dataset.classes" in code.__doc__


def test_class_names_and_edited_text_stay_data(exported):
    names = ('"""\nraise SystemExit', "'\\", "画 {p} FILL")
    code = exported(policy_of(SWAP, classes=names, evidence=("\nraise SystemExit",)), "albumentations")
    assert list(names) == code.CLASSES
    with pytest.raises(ValueError, match="unknown class"):
        code.augment(np.zeros((4, 4), np.uint8), "down")


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("fit", "top", "side"), [("stretch", 1, 0), ("crop", 1, 1), ("pad", 0.5, 0)])
def test_an_oblong_image_is_fitted_as_advised(exported, library, fit, top, side):
    network_input = NetworkInput(Size(8, 8), (0.0,), (1.0,), 0.5, fit)
    code = exported(policy_of(move("hflip"), network_input=network_input), library)
    image = np.zeros((16, 64), np.uint8)
    image[:, 16:48] = 255
    if library == "torchvision":
        done = code.eval_transform(Image.fromarray(image)).numpy()[0]
    else:
        done = code.eval_transform(image=image)["image"].squeeze()
    assert done.shape == (8, 8)
    assert [done[0, 4], done[4, 0], done[4, 4]] == pytest.approx([top, side, 1], abs=0.1)

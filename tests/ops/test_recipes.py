import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import arrows
from scenes import codes
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import cvlesson
from cvlesson.ops.registry import operations
from cvlesson.utils.value_range import ValueRange

IMAGES, LABELS = arrows(20, size=(12, 14), colour=True)
DATA = cvlesson.load(IMAGES, LABELS, group_by="none")
FLATTENING = [name for name, step in operations("step").items() if step.flattens]


@given(
    st.lists(st.sampled_from([name for name in operations("step") if name not in FLATTENING]), min_size=1, max_size=3),
    st.lists(st.sampled_from(FLATTENING), max_size=1),
)
def test_a_saved_recipe_gives_the_values_that_were_measured(tmp_path_factory, steps, last):
    answer = cvlesson.search(DATA, ",".join(steps + last), "nearest")
    answer.recipe.save(path := tmp_path_factory.mktemp("recipe") / "recipe.npz")
    measured = DATA.dataset.evaluator.fitter.preprocessed(answer.recipe.pipeline._replace(fitted=None))
    assert np.array_equal(cvlesson.load_recipe(path).transform(DATA.part("train")[0]), measured)


def test_a_recipe_in_a_new_process_reproduces_the_sweep(cli, photos):
    swept = cli.tables(
        "sweep --repr resize:20/24,blur:3,norm,whiten:8/16 --probe nearest --save recipe.npz --data", photos
    )
    cli.process("normalize --recipe recipe.npz --out ready.npz --data", photos, check=True)
    cli("normalize --out direct.npz --data", photos, "--repr", swept["result"][0]["repr"])
    with np.load("ready.npz") as ready, np.load("direct.npz") as direct:
        np.testing.assert_allclose(ready["images"], direct["images"], atol=1e-5)
        train, test = (direct["parts"] == part for part in ("train", "test"))
        model = KNeighborsClassifier(1).fit(ready["images"][train], ready["labels"][train])
        assert model.score(ready["images"][test], ready["labels"][test]) == swept["result"][0]["test"]
        recipe, paths = cvlesson.load_recipe("recipe.npz"), [photos / name for name in ready["ids"][:5]]
        np.testing.assert_allclose(cvlesson.read_images(paths, recipe), ready["images"][:5], atol=1e-4)
        arrays = [np.asarray(Image.open(path)) for path in paths]
        np.testing.assert_allclose(recipe.transform(arrays), ready["images"][:5], atol=1e-4)
    (row,) = cli.tables("normalize --recipe recipe.npz --data", photos)["accuracy"]
    assert row["nearest"] == swept["result"][0]["test"]


@pytest.mark.parametrize("text", ["otsu", "equalize", "clahe", "median:7"])
def test_a_recipe_reads_streamed_bytes_as_the_sweep_did(cli, digits, text):
    cli("sweep --probe nearest --save recipe.npz --repr", text, "--data", digits)
    cli("normalize --recipe recipe.npz --out ready.npz --data", digits)
    cli("normalize --out direct.npz --repr", text, "--data", digits)
    with np.load("ready.npz") as ready, np.load("direct.npz") as direct:
        assert np.array_equal(ready["images"], direct["images"])


def test_a_recipe_applies_to_unlabelled_images_of_any_size_and_depth(cli):
    cvlesson.search(DATA, "standardize").recipe.save("recipe.npz")
    Path("new").mkdir()
    grey = IMAGES[0, ..., 0]
    Image.fromarray(grey.astype(np.uint16) * 257).save("new/a.png")
    Image.fromarray(grey.astype(np.uint16).repeat(9, 0).repeat(9, 1) * 257).save("new/b.png")
    cli("normalize --data new --recipe recipe.npz --out ready.npz")
    wanted = cvlesson.load_recipe("recipe.npz").transform(np.stack([grey] * 3, axis=2)[None])
    with np.load("ready.npz") as ready:
        assert ready["labels"].tolist() == [-1, -1]
        np.testing.assert_allclose(ready["images"], wanted.repeat(2, axis=0), atol=1e-3)


def test_a_dark_16_bit_image_is_dark_whatever_its_companions(cli):
    recipe = cvlesson.search(DATA, "scale").recipe
    recipe.save("recipe.npz")
    Path("new").mkdir()
    Image.fromarray(dark := np.full((12, 14), 2570, np.uint16)).save("new/dark.png")
    cli("normalize --data new --recipe recipe.npz --out ready.npz")
    with np.load("ready.npz") as ready:
        for values in (ready["images"], cvlesson.read_images("new/dark.png", recipe), recipe.transform(dark[None])):
            assert values == pytest.approx(10 / 255)


def test_layouts_and_scales_that_programs_pass_give_one_result():
    recipe = cvlesson.search(DATA, "center").recipe
    wanted = recipe.transform(IMAGES)
    for form in (IMAGES.transpose(0, 3, 1, 2), IMAGES / 255, IMAGES.astype(np.float32), list(IMAGES)):
        np.testing.assert_allclose(recipe.transform(form), wanted, atol=1e-3)
    with pytest.raises(cvlesson.InputError, match=r"image\[None\]"):
        recipe.transform(IMAGES[0])


def test_flat_features_get_a_probe_that_takes_them_and_a_recipe_its_own(cli, digits):
    def probe(command):
        return cli.tables(command, "--data", digits)["result"][0]["probe"]

    assert probe("augment --repr hog --try hflip") == "kernel"
    assert probe("sweep --repr pca:9 --probe linear --save r.npz") == "linear"
    assert probe("sweep --recipe r.npz") == probe("augment --recipe r.npz --try hflip") == "linear"


def test_a_recipe_knows_the_images_that_it_was_fitted_on(cli, photos):
    cli("sweep --repr resize:20,whiten:9 --save r.npz --data", photos)
    command = ("normalize --recipe r.npz --fail-on leak --data", photos)
    cli(*command)
    for resplit in ("--seed 1", "--repeats 2"):
        assert "recipe-leak" in codes(cli.json(*command, resplit, status=1), "problems")


def test_an_overshoot_in_one_image_rescales_no_other(tmp_path):
    cvlesson.search(DATA, "scale", "nearest").recipe.save(tmp_path / "no-extension")
    recipe, unit = cvlesson.load_recipe(tmp_path / "no-extension"), IMAGES / 255
    unit[-1, 0, 0] = -0.04, 1.004, 1.1
    np.testing.assert_allclose(recipe.fit_transform(unit), unit, atol=1e-6)
    np.testing.assert_allclose(recipe.transform((IMAGES * np.uint16(257)).astype(">u2")), IMAGES / 255, atol=1e-6)
    with pytest.raises(cvlesson.InputError, match="before normalizing"):
        recipe.transform((unit - 0.5) / 0.2)


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        *(([0, 1.004], (0, 1.004)), ([-0.02, 0.9], (-0.02, 1)), ([-0.9, 0.9], (-1, 1))),
        *(([0, 260.0], (0, 260)), ([0, 260], (0, 1023)), ([0, 16.0], (0, 255)), ([-900, 3000], (-900, 3000))),
    ],
)
def test_an_overshoot_does_not_pass_for_a_deeper_range(values, levels):
    assert ValueRange.of(np.array(values)) == levels


def test_a_recipe_works_in_a_scikit_learn_pipeline():
    recipe = cvlesson.search(DATA, "norm,standardize").recipe
    for step, images in ((recipe.flat(), IMAGES), (recipe, IMAGES.reshape(len(IMAGES), -1))):
        model = clone(make_pipeline(step, LogisticRegression()))
        assert cross_val_score(model, images, LABELS, cv=3).mean() > 0.6


@pytest.mark.parametrize(("text", "suffix"), [("blur:3", "png"), ("otsu", "png"), ("norm", "tif")])
def test_a_folder_of_images_holds_the_representation(cli, photos, text, suffix):
    for out in ("ready", "ready.npz"):
        cli("normalize --repr", f"resize:20,{text}", "--out", out, "--data", photos)
    assert len(list(Path("ready").rglob(f"*.{suffix}"))) == 90
    with np.load("ready.npz") as ready:
        wanted = ready["images"] * (255 if text == "otsu" else 1)
        np.testing.assert_allclose(cvlesson.load("ready").dataset.images.pixels(), wanted, atol=0.5 * (suffix == "png"))


def rewritten(path, change):
    with np.load(path) as stored:
        arrays = dict(stored)
    header = json.loads(str(arrays.pop("header")))
    change(header, arrays)
    np.savez(path, header=json.dumps(header), **arrays)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, arrays: header.update(version=4), "version is 4"),
        (lambda header, arrays: header.update(shape=[10**6, 10**6, 3]), "damaged"),
        (lambda header, arrays: header["steps"][0].update(step="sharpen"), "unknown step"),
        (lambda header, arrays: arrays.pop("0.mean"), "damaged"),
        (lambda header, arrays: arrays.update({"0.axes": np.ones((3, 3))}), "damaged"),
        (lambda header, arrays: arrays.update({"0.mean": np.array([object()])}), "damaged"),
    ],
)
def test_a_damaged_or_later_recipe_is_refused(cli, change, message):
    cvlesson.search(DATA, "pca:4").recipe.save("recipe.npz")
    rewritten("recipe.npz", change)
    assert message in cli.refusal("normalize --recipe recipe.npz")


@given(st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_recipe_with_changed_bytes_loads_or_is_refused(tmp_path_factory, changes):
    content = bytearray((Path(__file__).parents[1] / "fixtures/recipe-1.npz").read_bytes())
    for place, byte in changes:
        content[-1 - int(place**3 * len(content))] = byte  # mostly in the archive's directory, at its end
    (path := tmp_path_factory.mktemp("fuzz") / "recipe.npz").write_bytes(content)
    try:
        assert cvlesson.load_recipe(path).shape == (12, 12, 1)
    except cvlesson.InputError as error:
        assert "recipe" in str(error)

"""One contract for every registered operation, and what each transform is meant to do."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.fitting import Fitter, Trial
from cvlesson.ops.augmentation import transformed
from cvlesson.ops.parsing import parse_call
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call, operations
from cvlesson.utils.value_range import BYTE, ValueRange


@st.composite
def batches(draw):
    sides = st.sampled_from([1, 2, 3, 8, 13, 66])
    shape = (draw(st.integers(2, 5)), draw(sides), draw(sides), draw(st.sampled_from([1, 3])))
    dtype, low, high = draw(
        st.sampled_from([("u1", 0, 255), ("u2", 0, 4095), ("i2", -900, 3000), ("f4", 0, 1), ("f8", -1e6, 1e6)])
    )
    images = np.random.default_rng(draw(st.integers(0, 99))).uniform(low, high, shape).astype(dtype)
    images[: draw(st.sampled_from([0, 1, 5]))] = images.flat[0]  # flat images, up to all of them
    images.flags.writeable = False
    return images


def assert_contract(apply, images):
    """Finite output, the input untouched (it is read-only), and a row that ignores its companions."""
    whole = apply(images, slice(None))
    assert len(whole) == len(images)
    assert np.isfinite(whole).all()
    alone = apply(images[-1:], slice(-1, None))
    np.testing.assert_allclose(alone, whole[-1:], atol=2e-3 * max(1, np.abs(whole).max()))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", operations("step"))
@settings(max_examples=25)
@given(batches())
def test_every_step_keeps_the_contract(name, images):
    call = Call("step", name, (1,) if name == "pool" and min(images.shape[1:3]) < 2 else ())
    (stage,) = Fitter(ImageSet.of(images), 0, False).recipe(Pipeline.of([call])).stages
    assert_contract(lambda batch, _: stage(batch), images)
    assert (stage(images).ndim == 2) == call.operation.flattens


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", operations("transform"))
@settings(max_examples=25)
@given(batches())
def test_every_transform_keeps_the_contract(name, images):
    call, value_range = Call("transform", name), ValueRange.of(images)

    def apply(batch, _):
        return transformed(call, ImageSet.of(batch, value_range=value_range), 0).pixels()

    assert_contract(apply, images)
    copy, slack = apply(images, None), 1e-4 * value_range.span
    assert copy.shape == images.shape
    assert value_range.black - slack <= copy.min() <= copy.max() <= value_range.white + slack


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [name for name, probe in operations("probe").items() if not probe.takes_originals])
@settings(max_examples=25)
@given(batches())
def test_every_probe_keeps_the_contract(name, images):
    rows = ImageSet.of(images, np.arange(len(images)) % 2)
    trial = Trial(Pipeline.of(()), Call("probe", name, (0.5,) if name == "threshold" else ()))
    fitter = Fitter(rows, 0, False)
    assert_contract(lambda _, chosen: fitter.scores(trial, rows.take(np.arange(len(rows))[chosen])), images)


def copies(text, images, seed=0, value_range=BYTE):
    return transformed(parse_call("transform", text), ImageSet.of(images, value_range=value_range), seed).pixels()


@pytest.fixture(params=[1, 3], ids=["grey", "colour"])
def images(request):
    return np.random.default_rng(0).integers(60, 190, (300, 9, 12, request.param), np.uint8)


def test_flips_and_turns_are_numpys(images):
    assert np.array_equal(copies("hflip", images), np.flip(images, 2))
    assert np.array_equal(copies("vflip", images), np.flip(images, 1))
    assert np.array_equal(copies("rot180", images), np.rot90(images, 2, (1, 2)))
    assert np.array_equal(copies("rot90", images[:, :, :9]), np.rot90(images[:, :, :9], -1, (1, 2)))


def test_jitter_makes_every_shift_and_fills_with_the_median(images):
    seen = set()
    for image, copy in zip(images, copies("jitter:1", images), strict=True):
        median = np.median(image, axis=(0, 1))
        shifts = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)]
        (found,) = [s for s in shifts if np.allclose(ndimage.shift(image - median, (*s, 0), order=0) + median, copy)]
        seen.add(found)
    assert len(seen) == 9


def test_rotate_and_zoom_span_their_range_about_the_centre():
    dots = np.zeros((400, 41, 61, 1), np.float32)
    dots[:, 19:22, 44:47] = np.linspace(200, 255, 400)[:, None, None, None]
    for text, measure, wanted in (
        ("rotate:20", lambda z: np.angle(z, deg=True), (-20, 20)),
        ("zoom:0.2", abs, (12, 18)),
    ):
        places = np.array([ndimage.center_of_mass(copy[..., 0]) for copy in copies(text, dots)]) - (20, 30)
        values = measure(places[:, 1] + 1j * places[:, 0])
        assert (values.min(), values.max()) == pytest.approx(wanted, abs=0.5)


def test_cutout_covers_a_third_of_each_side(images):
    changed = (copies("cutout", images) != images).any(axis=3)
    assert changed.sum(axis=(1, 2)).max() == 3 * 4
    assert changed.any(axis=0).mean() > 0.95


@pytest.mark.parametrize("white", [255, 1, 65535])
def test_strengths_are_out_of_255_scaled_to_the_range(images, white):
    def change(text):
        scaled = images * (white / 255)
        return (copies(text, scaled, value_range=ValueRange(0, white)) - scaled) * (255 / white)

    assert change("brightness") == pytest.approx(25, abs=0.01)
    assert (change("exposure").min(), change("exposure").max()) == pytest.approx((-40, 40), abs=1)
    assert change("noise").std() == pytest.approx(15, abs=0.3)
    assert change("contrast").mean(axis=(1, 2, 3)) == pytest.approx(0, abs=0.01)
    factors = (images + change("contrast")).std(axis=(1, 2, 3)) / images.std(axis=(1, 2, 3))
    assert (factors.min(), factors.max()) == pytest.approx((0.6, 1.4), abs=0.02)


def test_a_seed_and_the_image_fix_its_copy(images):
    assert np.array_equal(copies("noise", images, 1)[::-1], copies("noise", images[::-1], 1))
    assert not np.array_equal(copies("noise", images, 1), copies("noise", images, 2))


def test_no_two_large_images_share_their_noise():
    images = np.full((2, 224, 224, 3), 128, np.uint8)
    images[1, 0, 0] = 127
    first, second = (copy.ravel() - 128 for copy in copies("noise", images))
    at_every_lag = signal.correlate(first, second, method="fft") / (first @ first)
    assert np.abs(at_every_lag).max() < 0.03

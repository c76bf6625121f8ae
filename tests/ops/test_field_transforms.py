"""The transforms that fine-tuners use do what their names say."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from scipy import ndimage
from skimage import color

from cvlesson.data.image_set import ImageSet
from cvlesson.ops.augmentation import transformed
from cvlesson.ops.parsing import parse_call
from cvlesson.utils.value_range import BYTE


def copies(text, image, count=300):
    call, one = parse_call("transform", text), ImageSet.of(image[None], value_range=BYTE)
    return np.concatenate([transformed(call, one, 0, copy).pixels() for copy in range(count)])


def places(text, y, x):
    """Where a dot lands, from the centre of a 41×81 image."""
    image = np.zeros((41, 81, 1), np.float32)
    image[19 + y : 22 + y, 39 + x : 42 + x] = 255
    return np.array([ndimage.center_of_mass(copy[..., 0]) for copy in copies(text, image)]) - (20, 40)


def test_translate_moves_by_a_share_of_each_side():
    assert np.abs(places("translate:0.25", 0, 0)).max(axis=0).tolist() == [10, 20]


def test_shear_slants_up_to_its_angle():
    angles = np.degrees(np.arctan(places("shear:30", 0, 20)[:, 0] / 20))
    assert (angles.min(), angles.max()) == pytest.approx((-30, 30), abs=1)


def test_a_resized_crop_shows_from_its_least_area_to_all():
    ramps = np.moveaxis(np.indices((60, 120, 1), np.float32)[..., 0], 0, 2)[..., [0, 1, 1]]
    shares = (np.ptp(copies("resized-crop:0.4:1.5", ramps), axis=(1, 2))[:, :2] + 1) / (60, 120)
    areas, ratios = shares.prod(axis=1), shares[:, 0] / shares[:, 1]
    assert (areas.min(), areas.max()) == pytest.approx((0.4, 1), abs=0.05)
    assert (ratios.min(), ratios.max()) == pytest.approx((1 / 1.5, 1.5), abs=0.06)


def test_a_padded_crop_zooms_both_ways_and_fills_by_reflection():
    ramps = np.moveaxis(np.indices((60, 120, 1), np.float32)[..., 0], 0, 2)[..., [0, 1, 1]]
    done = copies("resized-crop:0.5:1:0.25", ramps)
    # A reflected ramp keeps its slope, so the distance that it travels is the length of the box.
    heights, widths = np.abs(np.diff(done[:, :, 0, 0])).sum(axis=1), np.abs(np.diff(done[:, 0, :, 1])).sum(axis=1)
    areas = (heights + 1) * (widths + 1) / (60 * 120)
    assert (areas.min(), areas.max()) == pytest.approx((0.5, 1.5**2), rel=0.08)
    assert np.abs(np.diff(done, axis=1)).max() <= 1.51  # no seam


def test_erase_covers_from_a_fiftieth_to_its_area():
    image = np.random.default_rng(0).random((50, 70, 1), np.float32)
    covered = (copies("erase:0.3", image) != image).mean(axis=(1, 2, 3))
    assert (covered.min(), covered.max()) == pytest.approx((0.02, 0.3), abs=0.02)


def test_colour_jitter_changes_what_each_amount_names():
    image = np.array([[[120, 60, 90]]], np.uint8)
    before = color.rgb2hsv(image / 255).ravel()
    brighter = copies("color-jitter:0.5:0:0:0", image)[:, 0, 0] / image.ravel()
    assert (brighter.min(), brighter.max()) == pytest.approx((0.5, 1.5), abs=0.02)
    turned = color.rgb2hsv(copies("color-jitter:0:0:0:0.2", image)[:, 0] / 255)[:, 0] - before
    assert np.abs((turned[:, 0] + 0.5) % 1 - 0.5).max() == pytest.approx(0.2, abs=0.01)
    assert turned[:, 1:] == pytest.approx(0, abs=1e-4)
    spreads = np.ptp(copies("color-jitter:0:0:0.5:0", image), axis=3)
    assert (spreads.min(), spreads.max()) == pytest.approx((30, 90), abs=1)
    assert copies("grayscale", image, 1).ravel() == pytest.approx([image.ravel() @ [0.299, 0.587, 0.114]] * 3, abs=0.01)


@pytest.mark.parametrize("channels", [1, 3])
def test_retone_gives_each_of_pillows_changes_of_tone_and_no_other(channels):
    image = np.random.default_rng(0).triangular(30, 60, 230, (80, 100, channels)).astype(np.uint8)
    photo = Image.fromarray(image.squeeze())
    fixed = [
        ImageOps.posterize(photo, 3),
        ImageOps.solarize(photo, 153),
        ImageOps.autocontrast(photo),
        ImageOps.equalize(photo),
    ]
    enhancers = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
    graded = [[enhancer(photo).enhance(factor) for factor in np.linspace(0, 2, 101)] for enhancer in enhancers]
    kinds = [np.array(kind).reshape(-1, *image.shape) for kind in [*([each] for each in fixed), *graded]]

    gaps = np.array(
        [[np.abs(kind - copy).mean(axis=(1, 2, 3)).min() for kind in kinds] for copy in copies("retone", image, 50)]
    )
    assert gaps.min(axis=1).max() < 4  # every copy is of some kind
    assert gaps.min(axis=0).max() < 4  # every kind occurs


@pytest.mark.parametrize("transform", ["retone", "color-jitter:0.5:0.5:0.5:0.5", "grayscale"])
def test_changes_of_tone_leave_their_input_alone_and_a_flat_image_flat(transform):
    image = np.full((9, 7, 3), (30, 200, 120), np.float32)
    done = copies(transform, image, 40)
    assert (image == (30, 200, 120)).all()
    assert np.ptp(done, axis=(1, 2)).max() < 0.01
    assert 0 <= done.min() <= done.max() <= 255.001

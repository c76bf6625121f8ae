import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits


def photos(height, width, channels, tint=0.3):
    """Smooth pictures whose channels share their shapes."""
    noise = np.random.default_rng(0).normal(size=(20, height, width, 1 + channels))
    fields = gaussian_filter(noise, (0, 1.5, 1.5, 0))
    return (128 + 150 * (fields[..., :1] + tint * fields[..., 1:])).clip(0, 255).astype(np.uint8)


def flat(images, channels_first=False):
    return (images.transpose(0, 3, 1, 2) if channels_first else images).reshape(len(images), -1)


@pytest.mark.parametrize("shape", [(32, 32), (20, 32), (36, 18), (48, 64), (60, 20), (16, 64)])
@pytest.mark.parametrize(("channels", "channels_first"), [(1, False), (3, False), (3, True)])
def test_flat_rows_give_back_their_pictures(originals, shape, channels, channels_first):
    images = photos(*shape, channels)
    assert np.array_equal(originals(flat(images, channels_first)), images)


@pytest.mark.parametrize("channels_first", [False, True])
def test_channels_need_not_be_alike(originals, channels_first):
    images = photos(16, 16, 3, tint=3)
    assert np.array_equal(originals(flat(images, channels_first)), images)


def test_a_pixel_table_may_hold_a_channel_at_a_time(originals, tmp_path):
    images = photos(16, 16, 3)
    np.savetxt(tmp_path / "a.csv", np.column_stack([np.arange(20) % 2, flat(images, True)]), "%d", ",")
    assert np.array_equal(originals(tmp_path / "a.csv"), images)


def test_a_smooth_signal_is_no_picture(originals):
    signals = np.random.default_rng(0).normal(size=(20, 320)).cumsum(axis=1)
    assert originals(signals).shape == (20, 1, 320, 1)


@pytest.mark.parametrize("length", [576, 768, 1024])
@pytest.mark.parametrize("form", [np.abs, np.tanh, lambda values: values.clip(0) / 9])
def test_embeddings_are_not_pictures(originals, length, form):
    rng = np.random.default_rng(0)
    embeddings = form(rng.normal(rng.normal(size=length), 1, (40, length))).astype(np.float32)
    assert originals(embeddings).shape == (40, 1, length, 1)


def test_small_real_pictures_of_floats_are_still_pictures(originals):
    digits = load_digits()
    assert np.array_equal(originals(digits.data / 16)[..., 0], digits.images / 16)


def test_splits_that_are_stored_differently_are_refused(tmp_path, refusal):
    images, labels = photos(16, 16, 3), np.arange(20) % 2
    np.savez(tmp_path / "a.npz", x_train=flat(images), y_train=labels, x_test=flat(images, True), y_test=labels)
    assert "rows differ" in refusal(tmp_path / "a.npz")

"""Each step against an independent implementation."""

import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage import feature, filters, measure
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation.fitting import Fitter
from cvlesson.ops.parsing import parse_pipelines
from cvlesson.utils.errors import InputError


def fitted(text, train):
    rows = ImageSet.of(train)
    return Fitter(rows, 0, False).recipe(parse_pipelines(text)[0])


def apply(text, images):
    return fitted(text, images).transform(images)


def each(function, images):
    return np.array([function(image).reshape(*function(image).shape[:2], -1) for image in images])


@pytest.fixture(params=[(20, 28, 1), (17, 12, 3), (70, 90, 3), (81, 66, 1)], ids=str)
def images(request):
    noise = np.random.default_rng(0).uniform(0, 255, (6, *request.param))
    return ndimage.gaussian_filter(noise * 3 - 255, (0, 0.8, 0.8, 0)).clip(0, 255).astype(np.uint8)


def close(actual, desired, atol=2e-3):
    assert actual.shape == np.shape(desired)
    np.testing.assert_allclose(actual, desired, atol=atol, rtol=1e-5)


@pytest.mark.parametrize("size", [1, 3, 7, 9, 15])
def test_blur_is_opencvs(images, size):
    close(apply(f"blur:{size}", images), each(lambda x: cv2.GaussianBlur(x.astype(float), (size, size), 0), images))


@pytest.mark.parametrize("size", [3, 5, 7])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_median_is_scipys(images, size, dtype):
    close(
        apply(f"median:{size}", images.astype(dtype)), ndimage.median_filter(images, (1, size, size, 1), mode="nearest")
    )


def test_gradient_is_sobels_magnitude(images):
    def sobel(plane):
        return np.hypot(*(ndimage.sobel(plane, axis, float, mode="mirror") for axis in (0, 1)))

    close(apply("gradient", images), each(lambda x: np.dstack([sobel(p) for p in x.transpose(2, 0, 1)]), images))


def test_otsu_on_bytes_is_opencvs(images):
    grey = np.ascontiguousarray(images[..., :1])
    close(apply("otsu", grey), each(lambda x: cv2.threshold(x, 0, 1, cv2.THRESH_OTSU)[1], grey))


def test_otsu_on_floats_is_scikit_images(images):
    grey = apply("gray,blur:3,norm", images)
    assert np.mean(apply("otsu", grey) != each(lambda x: x > filters.threshold_otsu(x), grey)) < 1e-3


def test_histogram_steps_are_opencvs(images):
    def by_channel(function):
        return each(lambda x: np.dstack([function(plane) for plane in cv2.split(x)]), images)

    close(apply("equalize", images), by_channel(cv2.equalizeHist))
    close(apply("clahe:3:2", images), by_channel(cv2.createCLAHE(3, (2, 2)).apply))


@pytest.mark.parametrize("cell", [3, 4, 6])
def test_hog_is_scikit_images(images, cell):
    wanted = [feature.hog(x.astype(float), 9, (cell, cell), (2, 2), channel_axis=-1) for x in images]
    close(apply(f"hog:{cell}", images), wanted, 1e-4)


def test_resize_averages_areas_and_interpolates_growth(images):
    def resized(x, size, method):
        return cv2.resize(x.astype(np.float32), size, interpolation=method)

    close(apply("resize:7x9", images), each(lambda x: resized(x, (7, 9), cv2.INTER_AREA), images))
    close(apply("resize:100", images), each(lambda x: resized(x, (100, 100), cv2.INTER_LINEAR), images), 0.02)
    mixed = each(lambda x: resized(resized(x, (5, len(x)), cv2.INTER_AREA), (5, 100), cv2.INTER_LINEAR), images)
    close(apply("resize:5x100", images), mixed, 0.02)


def test_letterbox_keeps_all_of_a_thin_image():
    thin = np.linspace(0, 255, 1000).astype(np.uint8)[None, None, :, None].repeat(10, axis=1)
    boxed = apply("letterbox:32", thin)[0, ..., 0]
    assert boxed[15, 0] < 5
    assert boxed[15, -1] > 250
    assert np.ptp(np.delete(boxed, 15, axis=0)) == 0


@pytest.mark.parametrize("size", [2, 3])
def test_pool_is_a_block_mean(images, size):
    whole = images[:, : images.shape[1] // size * size, : images.shape[2] // size * size]
    close(apply(f"pool:{size}", images), measure.block_reduce(whole, (1, size, size, 1), np.mean))


def test_intensity_steps(images):
    values = images.astype(float)
    close(apply("scale", images), values / 255)
    close(apply("scale", images.astype(np.uint16) * 257), values / 255)
    close(apply("invert", images), 255 - values)
    close(apply("scale,invert", images), 1 - values / 255)
    close(apply("norm", images), [(x - x.mean()) / x.std() for x in values])
    if images.shape[3] == 3:
        close(apply("gray", images), values @ [[0.299], [0.587], [0.114]])


def test_crop_brings_any_placing_and_polarity_to_one_picture():
    small, large = np.zeros((2, 1, 24, 24, 1), np.uint8)
    small[0, 2:8, 15:18], large[0, 6:18, 3:9] = 200, 200
    assert np.mean((apply("crop", small) > 100) != (apply("crop", large) > 100)) < 0.02
    assert (apply("crop", large)[0, :, 12] > 100).all()
    close(apply("crop", 255 - large), 255 - apply("crop", large))


def test_deskew_cancels_the_slant_that_opencv_measures():
    slanted = cv2.line(np.zeros((28, 28), np.uint8), (19, 5), (9, 22), 255, 3)
    before, after = cv2.moments(slanted), cv2.moments(apply("deskew", slanted[None, ..., None])[0])
    assert before["mu11"] / before["mu02"] < -0.5
    assert abs(after["mu11"] / after["mu02"]) < 0.01


@pytest.mark.parametrize("count", [12, 200], ids=["fewer rows than values", "more rows than values"])
def test_fitted_steps_are_scikit_learns(count):
    rng = np.random.default_rng(1)
    train, new = (rng.normal(100, np.linspace(5, 40, 48), (n, 48)).reshape(n, 4, 4, 3) for n in (count, 9))
    rows, new_rows = train.reshape(count, -1), new.reshape(9, -1)
    close(fitted("center", train).transform(new), new - train.mean(axis=0))
    close(fitted("standardize", train).transform(new_rows), StandardScaler().fit(rows).transform(new_rows))
    close(fitted("channel-norm", train).transform(new), (new - train.mean(axis=(0, 1, 2))) / train.std(axis=(0, 1, 2)))
    close(fitted("pca:5", train).transform(new), PCA(5, svd_solver="full").fit(rows).transform(new_rows), 0.02)
    whitened = PCA(5, whiten=True, svd_solver="full").fit(rows).transform(new_rows)
    close(fitted("whiten:5", train).transform(new), whitened * (count / (count - 1)) ** 0.5)


def test_zca_whitens_by_the_inverse_square_root():
    from scipy.linalg import sqrtm

    rng = np.random.default_rng(2)
    rows = rng.normal(0, 1, (400, 9)) @ (np.eye(9) + 0.3 * rng.random((9, 9)))
    wanted = (rows - rows.mean(axis=0)) @ np.linalg.inv(sqrtm(np.cov(rows.T, bias=True)))
    close(apply("zca", rows.reshape(-1, 3, 3, 1)), wanted.reshape(-1, 3, 3, 1))


@pytest.mark.parametrize(
    "text", ["norm", "scale,norm", "blur:7,norm", "resize:9,norm", "blur:7,otsu", "standardize", "zca"]
)
def test_flat_images_become_zeros(text):
    assert not apply(text, np.full((4, 12, 12, 1), 77, np.uint8)).any()


@pytest.mark.parametrize("factor", [1e-25, 1e-8, 1e8, 1e25])
@pytest.mark.parametrize("text", ["norm", "scale,norm", "otsu", "standardize", "whiten:3", "hog", "gradient,norm"])
def test_the_unit_of_the_pixels_does_not_matter(text, factor):
    images = np.random.default_rng(3).uniform(1, 200, (8, 9, 9, 1)).astype(np.float32)
    close(apply(text, images * np.float32(factor)), apply(text, images))


def test_too_many_components_names_the_step_and_the_limit():
    with pytest.raises(InputError, match="step 2 of norm,pca:64: 40 training images give at most 39 components"):
        fitted("norm,pca:64", np.random.default_rng(0).random((40, 12, 12, 1)))

import cv2
import numpy as np
import pytest
from sklearn.datasets import load_digits

from cvlesson.core import lookalikes
from cvlesson.core.parallel import using_jobs
from cvlesson.core.similarity import find_groups, identical


def as_bytes(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def scenes(count, side=24, channels=1, seed=0):
    """Unrelated smooth pictures."""
    noise = np.random.default_rng(seed).normal(size=(count, side, side, channels))
    smooth = np.array([cv2.GaussianBlur(image, (0, 0), side / 20) for image in noise]).reshape(noise.shape)
    return as_bytes(120 + 35 * smooth / smooth.std())


def rectangles(count):
    """Nine plain shapes, in any place, with little noise."""
    rng = np.random.default_rng(0)
    images = rng.normal(20, 2, (count, 32, 32, 1))
    for image in images:
        (top, left), (height, width) = rng.integers(2, 16, 2), rng.choice([6, 10, 14], 2)
        image[top : top + height, left : left + width] += 200
    return as_bytes(images)


def recompressed(image, quality=60):
    packed = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(packed, cv2.IMREAD_UNCHANGED).reshape(image.shape)


def reshot(originals, shots, move=0):
    """Shuffled shots with other exposure, noise and JPEG quality, and the groups that they should get."""
    rng = np.random.default_rng(1)
    sources = rng.permutation(np.repeat(np.arange(len(originals)), shots))
    images = []
    for original in originals[sources]:
        top, left = rng.integers(0, 2 * move + 1, 2)
        view = original[top:, left:][: len(original) - 2 * move, : len(original) - 2 * move]
        exposed = view * rng.uniform(0.7, 1.2) + rng.uniform(-20, 20) + rng.normal(0, rng.uniform(2, 8), view.shape)
        images.append(recompressed(as_bytes(exposed), int(rng.integers(50, 95))))
    return np.array(images), identical(sources[:, None])


def all_apart(images):
    return np.array_equal(find_groups(images), np.arange(len(images)))


def test_identical_numbers_images_by_first_appearance():
    assert identical(scenes(3)[[2, 0, 2, 1, 0]]).tolist() == [0, 1, 0, 2, 1]


def test_one_changed_pixel_is_not_identical_but_is_kin():
    images = scenes(30)
    images[1] = images[0]
    images[1, 5, 5] ^= 1
    assert identical(images)[1] == 1
    assert find_groups(images)[:3].tolist() == [0, 0, 1]


def test_negative_zero_equals_zero():
    assert identical(np.array([0.0, -0.0]).reshape(2, 1, 1, 1)).tolist() == [0, 0]


@pytest.mark.parametrize(("sources", "shots"), [(100, 5), (100, 2), (30, 20), (10, 6)])
def test_shots_of_one_source_share_a_group(sources, shots):
    images, expected = reshot(scenes(sources), shots)
    assert np.array_equal(find_groups(images), expected)


@pytest.mark.parametrize(("side", "channels"), [(40, 1), (64, 3)])
def test_shots_that_move_by_a_pixel_share_a_group(side, channels):
    images, expected = reshot(scenes(40, side, channels), 4, move=1)
    assert np.array_equal(find_groups(images), expected)


@pytest.mark.parametrize(
    "edit",
    [
        recompressed,
        lambda image: as_bytes(image * 1.3 - 20),
        lambda image: cv2.resize(cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA), (24, 24))[..., None],
    ],
    ids=["recompressed", "brighter", "rescaled"],
)
@pytest.mark.parametrize("count", [8, 300])
def test_a_lone_copy_is_found(edit, count):
    images = scenes(count)
    assert find_groups(np.array([*images, edit(images[3])])).tolist() == [*range(count), 3]


def test_a_darker_copy_is_found_among_plain_shapes():
    images = rectangles(300)
    assert find_groups(np.array([*images, as_bytes(images[3] * 0.8)])).tolist() == [*range(300), 3]


def test_copies_of_shots_join_the_other_shots():
    images, expected = reshot(scenes(60), 3)
    assert np.array_equal(find_groups(np.concatenate([images, images * 0.5])), np.tile(expected, 2))


def test_exact_copies_do_not_crowd_out_other_kin():
    images, expected = reshot(scenes(40), 3)
    chosen = np.r_[:120, np.zeros(500, int)]
    assert np.array_equal(find_groups(images[chosen]), expected[chosen])


def test_unrelated_images_stay_apart():
    assert all_apart(scenes(500))


def test_small_handwritten_digits_stay_apart():
    assert all_apart(load_digits().images[..., None])


def test_one_shape_drawn_in_many_places_is_not_one_source():
    assert all_apart(rectangles(300))


def test_a_class_of_look_alikes_is_not_one_source():
    images, _ = reshot(scenes(3), 20)
    assert all_apart(images)


def test_a_slow_change_does_not_chain_into_one_group():
    keys = scenes(11).astype(float)
    film = np.array([keys[step // 30] * (30 - step % 30) + keys[step // 30 + 1] * (step % 30) for step in range(300)])
    assert np.bincount(find_groups(film)).max() <= 6


def test_flat_images_group_by_level_alone():
    levels = np.array([0, 7, 0, 255, 7, 8], np.uint8)
    images = np.concatenate([np.broadcast_to(levels[:, None, None, None], (6, 24, 24, 1)), scenes(4)])
    assert find_groups(images).tolist() == [0, 1, 0, 2, 1, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("levels", [np.zeros(20_000), np.arange(20_000.0)], ids=["equal", "all different"])
def test_flat_sets_need_no_search(levels, monkeypatch):
    monkeypatch.setattr(lookalikes, "most_alike", None)
    assert np.array_equal(find_groups(levels[:, None, None, None] * np.ones((4, 4, 1))), levels)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [0, 1, 2, 3, 4, 50])
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 3), (4, 4, 1), (1, 64, 1), (64, 1, 3)])
def test_any_size_works_and_keeps_identical_images_together(count, shape):
    images = np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)
    groups = find_groups(np.concatenate([images, images]))
    assert groups.dtype == np.intp
    assert np.array_equal(groups, np.tile(identical(groups[:count, None]), 2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "convert",
    [
        lambda images: images.astype(np.uint16) * 257,
        lambda images: (images.astype(np.int16) - 128).astype(np.int8),
        lambda images: images.astype(np.int64) + 2**40,
        lambda images: images.astype(np.float16),
        lambda images: images.astype(np.float32) * np.float32(1e-30),
        lambda images: images * -1e200,
        lambda images: np.asfortranarray(np.repeat(images, 3, axis=3)),
    ],
)
def test_type_and_range_do_not_matter(convert):
    images, expected = reshot(scenes(20), 3)
    assert np.array_equal(find_groups(convert(images)), expected)


def test_a_large_set_is_searched_in_cells_alike_on_any_count_of_cores(monkeypatch):
    monkeypatch.setattr(lookalikes, "_LARGEST_SEARCH", 1900)
    images, expected = reshot(scenes(700), 3)
    groups = find_groups(images)
    with using_jobs(1):
        assert np.array_equal(find_groups(images), groups)
    assert len(set(zip(groups, expected, strict=True))) < 707
    assert groups.max() > 693


def test_a_crowd_of_look_alikes_is_never_searched_all_at_once(monkeypatch):
    sizes, search = [], lookalikes.most_alike
    monkeypatch.setattr(lookalikes, "_LARGEST_SEARCH", 500)
    monkeypatch.setattr(lookalikes, "most_alike", lambda store, *rest: sizes.append(len(store)) or search(store, *rest))
    find_groups(scenes(1, side=8) + np.arange(2000.0)[:, None, None, None])
    assert max(sizes) <= 500

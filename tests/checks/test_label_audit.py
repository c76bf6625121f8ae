from dataclasses import replace

import numpy as np
import pytest
from held_out_tasks import HELD_OUT
from known_tasks import TASKS, outcomes

from cvlesson.checks.label_audit.descriptors import SAMPLE_ROWS, working_sample
from cvlesson.checks.label_audit.evidence import gini
from cvlesson.checks.label_audit.verdicts import MIN_IMAGES, audit
from cvlesson.data.image_set import ImageSet
from cvlesson.features.extractor import Extractor
from cvlesson.ops.augmentation import transformed
from cvlesson.ops.parsing import parse_call
from cvlesson.utils import ridge
from cvlesson.utils.arrays import flat
from cvlesson.utils.parallel import using_jobs
from cvlesson.utils.value_range import ValueRange


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded before threads are limited)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


def run(images, transforms, seed=0, model=None):
    return audit(images, [parse_call("transform", text) for text in transforms.split()], model, seed)


def breaks(findings):
    return {finding.label: finding.becomes for finding in findings if finding.verdict == "becomes"}


def verdicts(findings):
    return {finding.verdict for finding in findings}


def noise(count, shape=(8, 8, 1)):
    return np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)


def patches(photo, count, side, seed=0):
    corners = np.random.default_rng(seed).integers(0, np.array(photo.shape[:2]) - side, (count, 2))
    return np.stack([photo[y : y + side, x : x + side] for y, x in corners]).reshape(count, side, side, -1)


def classes_of(*stacks):
    return ImageSet.of(np.concatenate(stacks), np.repeat(np.arange(len(stacks)), [len(stack) for stack in stacks]))


def check_recall_and_false_alarms(tasks):
    """On the small tasks, with every fourth harmless transform; the benchmark runs them all."""
    chosen = [task for task in tasks if len(task.classes) <= 4 and task.breaks]
    chosen = [task._replace(harmless=" ".join(task.harmless.split()[::4])) for task in chosen]
    results = [outcome for task in chosen for outcome in outcomes(task, 32, seed=7)]
    assert np.mean([outcome.found for outcome in results if outcome.breaks]) >= 0.9
    assert np.mean([outcome.alarm for outcome in results if not outcome.breaks]) <= 0.01
    assert np.mean([abs(o.finding.share - o.share) for o in results if o.found and o.share]) < 0.05


def test_the_tasks_that_the_rules_were_tuned_on_do_not_regress():
    check_recall_and_false_alarms([task for task in TASKS.values() if not task.held_out])


def test_nine_in_ten_breaks_are_found_in_held_out_tasks():
    check_recall_and_false_alarms(HELD_OUT)


def test_a_mirror_swaps_seven_segment_two_and_five_and_nothing_else():
    findings = run(TASKS["seven_segment"].images(24, 0), "hflip")
    assert breaks(findings) == {2: 5, 5: 2}
    assert findings[2].remappable and findings[5].remappable
    assert findings[3].verdict == "suspect"
    assert findings[8].verdict == "no-break-found"


def test_a_half_turn_swaps_handwritten_six_and_nine():
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = ImageSet.of(digits.images[::3, ..., None], digits.target[::3], value_range=ValueRange(0, 16))
    assert breaks(run(images, "rot180")) == {6: 9, 9: 6}


def test_a_quarter_turn_swaps_photos_of_upright_and_lying_bricks_but_keeps_gravel():
    from skimage import data

    brick = data.brick()
    images = classes_of(patches(brick[:256], 40, 48), patches(brick[256:].T, 40, 48), patches(data.gravel(), 40, 48))
    findings = run(images, "rot90 hflip")
    assert breaks(findings[:3]) == {0: 1, 1: 0}
    assert verdicts(findings[2:]) == {"no-break-found"}


def test_colour_changes_are_not_cleared_on_photos_where_colour_is_the_label():
    from skimage import data

    warm = patches(data.coffee(), 120, 32)
    images = classes_of(warm[:60], warm[60:, ..., ::-1])
    for transform in ("grayscale", "color-jitter:0:0:0:0.5", "invert"):
        assert verdicts(run(images, transform)) & {"becomes", "suspect"}, transform
    assert verdicts(run(images, "hflip color-jitter:0.2:0.2:0:0")) == {"no-break-found"}


def test_a_crop_that_cuts_off_a_defect_on_a_photo_breaks_that_class_alone():
    from skimage import data

    tiles = patches(data.moon(), 160, 48)
    rng = np.random.default_rng(1)
    for tile, y, x in zip(tiles[80:], rng.choice([4, 38], 80), rng.integers(4, 38, 80), strict=True):
        tile[y : y + 6, x : x + 6] = 255
    images = classes_of(tiles[:80], tiles[80:])
    assert breaks(run(images, "resized-crop:0.1")) == {1: 0}
    assert verdicts(run(images, "hflip")) == {"no-break-found"}


def test_a_drift_between_overlapping_classes_is_not_cleared():
    rng = np.random.default_rng(0)
    levels = np.repeat([110, 130], 200) + rng.normal(0, 14, 400)
    tiles = rng.normal(levels[:, None, None, None], 5, (400, 12, 12, 1)).clip(0, 255).astype(np.uint8)
    images = classes_of(tiles[:200], tiles[200:])
    darker = run(images, "brightness:5")[0]
    assert (darker.verdict, darker.becomes) == ("cannot-tell", 1)
    assert verdicts(run(images, "hflip")) == {"no-break-found"}


def grey_classes(*levels):
    """For each class, a tile at each of its levels."""
    rng = np.random.default_rng(0)
    tiles = [rng.normal(np.reshape(own, (-1, 1, 1, 1)), 3, (len(own), 12, 12, 1)) for own in levels]
    return classes_of(*(own.clip(0, 255).astype(np.uint8) for own in tiles))


@pytest.mark.parametrize(("others", "verdict"), [((), "becomes"), ((70, 180, 220), "suspect")])
def test_a_small_one_way_drift_is_a_break_among_two_classes_but_only_suspect_among_many(others, verdict):
    images = grey_classes([30] * 41 + [120] * 7, *([level] * 48 for level in (140, *others)))
    finding = run(images, "brightness:20")[0]
    assert (finding.verdict, finding.becomes) == (verdict, 1)


def test_misread_copies_of_a_class_that_is_mostly_misread_anyway_decide_nothing():
    others = [300, 40, 100, 160]  # the first is clipped to white, as the copies of 240 are
    images = grey_classes([240] * 6 + [40] * 12, *([level] * 40 for level in others))
    finding = run(images, "brightness:30")[0]
    assert (finding.verdict, finding.becomes, finding.share) == ("cannot-tell", 1, None)


def test_a_network_judges_classes_that_the_pixel_views_cannot_tell_apart():
    pixels = noise(120, (64, 64, 1))
    labels = np.arange(120) % 2
    pixels[:, 30, [10, 53], 0] = np.where(labels[:, None] == [0, 1], 140, 110)

    class Model:
        quick = Extractor("two pixels", None, lambda images: flat(images[:, 30, [10, 53]]), cheap=True)

    images = ImageSet.of(pixels, labels)
    assert verdicts(run(images, "hflip")) == {"cannot-tell"}
    assert breaks(run(images, "hflip", model=Model)) == {0: 1, 1: 0}


def test_a_quarter_turn_moves_a_dial_round_its_cycle():
    findings = run(TASKS["dial"].images(24, 0), "rot90")
    assert breaks(findings) == {label: (label + 2) % 8 for label in range(8)}
    assert all(finding.remappable for finding in findings)


def test_erasing_the_defect_breaks_one_way_and_is_not_remappable():
    sound, pitted = run(TASKS["pits"].images(32, 0), "cutout:0.6")
    assert sound.verdict == "no-break-found"
    assert (pitted.verdict, pitted.becomes, pitted.remappable) == ("becomes", 0, False)


def test_blurring_a_texture_away_breaks_the_textured_class_alone():
    assert breaks(run(TASKS["weave"].images(32, 0), "blur")) == {1: 0}


def test_both_sides_of_a_swap_are_remapped_when_one_class_is_rare():
    images = TASKS["bars"].images(100, 0)
    findings = run(images.take(np.flatnonzero((images.labels == 0) | (images.ids < 22))), "rot90")
    assert breaks(findings) == {0: 1, 1: 0}
    assert all(finding.remappable for finding in findings)


@pytest.mark.parametrize("grouped", [True, False])
def test_a_swap_is_never_cleared_among_six_shots_each_of_four_scenes(grouped):
    scenes = TASKS["dial"].images(4, 2)
    groups = np.repeat(np.arange(len(scenes)), 6)
    pixels = scenes.pixels()[groups]
    pixels = (pixels + np.random.default_rng(0).normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
    findings = run(ImageSet.of(pixels, scenes.labels[groups], groups=groups if grouped else None), "hflip")
    assert [finding.label for finding in findings if finding.verdict == "no-break-found"] == [0, 4]
    assert len(breaks(findings)) >= 4
    assert all(label + becomes == 8 for label, becomes in breaks(findings).items())


def test_a_partial_break_gets_its_share_and_no_remap():
    other = run(TASKS["one_heading"].images(90, 1), "hflip")[1]
    assert other.share == pytest.approx(1 / 3, abs=0.12)
    assert not other.remappable


def test_the_example_is_a_copy_that_shows_the_break():
    images = TASKS["pits"].images(32, 0)
    pitted = run(images, "cutout:0.6", seed=3)[1]
    row, real_row, copy = pitted.example
    assert (images.labels[row], images.labels[real_row]) == (1, 0)
    after = transformed(pitted.call, images, 3, copy).image(row)
    assert np.ptp(after.mean(axis=2)) < 0.7 * np.ptp(images.image(row).mean(axis=2))


def test_findings_come_in_order_and_ignore_other_transforms_and_cores():
    images = TASKS["lighting"].images(24, 0)
    together = run(images, "invert exposure hflip")
    order = [(name, label) for name in ("invert", "exposure", "hflip") for label in range(3)]
    assert [(str(finding.call), finding.label) for finding in together] == order
    with using_jobs(1):
        assert run(images, "exposure") == together[3:6]


@pytest.mark.parametrize(("dtype", "values"), [(np.uint16, ValueRange(0, 65535)), (np.float64, ValueRange(-1, 1))])
def test_any_type_and_range_gives_the_same_verdicts(dtype, values):
    images = TASKS["polarity"].images(24, 0)
    pixels = (images.pixels() / 255 * values.span + values.black).astype(dtype)
    findings = run(ImageSet.of(pixels, images.labels, value_range=values), "invert hflip")
    assert breaks(findings[:2]) == {0: 1, 1: 0}
    assert verdicts(findings[2:]) == {"no-break-found"}


def test_a_small_or_empty_class_is_not_judged_but_the_others_are():
    images = TASKS["arrows"].images(24, 0)
    kept = images.take(np.flatnonzero((images.labels % 2 == 1) | (images.ids == 2)))
    findings = run(kept, "hflip")
    assert findings[0].is_blind and findings[2].is_blind
    assert breaks(findings) == {1: 3, 3: 1}
    assert kept.labels[list(findings[1].example[:2])].tolist() == [1, 3]


def test_two_classes_that_look_the_same_are_not_cleared_but_a_third_is():
    images = TASKS["marks"].images(80, 0)
    labels = np.where(images.ids % 4 == 3, 2, images.labels)
    findings = run(ImageSet.of(images.pixels(), labels), "hflip")
    assert [finding.verdict for finding in findings] == ["no-break-found", "cannot-tell", "cannot-tell"]


@pytest.mark.parametrize(
    ("pixels", "classes"),
    [
        (noise(80), 2),
        (noise(160), 8),
        (noise(80, (1, 1, 1)), 2),
        (noise(80, (1, 9, 3)), 2),
        (noise(80, (40, 2, 1)), 2),
        (np.full((80, 8, 8, 3), 7, np.uint8), 2),
        (noise(1000), 500),
        (noise(40), 1),
        (noise(501 * MIN_IMAGES, (2, 2, 1)), 501),
    ],
    ids=["noise", "8 classes", "1x1", "1x9", "40x2", "constant", "2 a class", "one class", "too many classes"],
)
def test_it_abstains_where_there_is_nothing_to_learn(pixels, classes):
    findings = run(ImageSet.of(pixels, np.arange(len(pixels)) % classes), "rot90 invert cutout")
    assert len(findings) == 3 * classes
    assert all(f.verdict == "cannot-tell" and f.reason and f.share is None for f in findings)


@pytest.mark.parametrize("grouped", [True, False])
def test_repeated_shots_of_one_object_do_not_pass_for_skill(grouped):
    groups = np.arange(240) // 6
    images = ImageSet.of(noise(40)[groups], groups % 2, groups=groups if grouped else None)
    assert verdicts(run(images, "exposure")) == {"cannot-tell"}


def test_groups_that_span_classes_still_show_a_swap():
    images = TASKS["bars"].images(30, 0)
    assert breaks(run(replace(images, groups=np.arange(60) // 12), "rot90")) == {0: 1, 1: 0}


def test_examples_name_the_callers_rows_when_a_large_set_is_sampled():
    labels = np.repeat([1, 0], SAMPLE_ROWS)
    pixels = noise(len(labels), (4, 4, 1)) // 4 + (labels[:, None, None, None] * 192).astype(np.uint8)
    for finding in run(ImageSet.of(pixels, labels), "invert"):
        assert labels[list(finding.example[:2])].tolist() == [finding.label, 1 - finding.label]


def test_the_sample_keeps_a_rare_class_whole_and_is_its_own_sample():
    images = ImageSet.of(noise(2000, (2, 300, 1)), (np.arange(2000) < 15).astype(int))
    rows, sample = working_sample(images, None, 0)
    assert np.bincount(sample.labels).tolist() == [SAMPLE_ROWS // 2, 15]
    assert (sample.digests == images.digests[rows]).all()
    assert sample.pixels().shape[1:] == (1, 128, 1)
    again = working_sample(sample, None, 0)[1]
    assert again.key == sample.key and np.array_equal(again.pixels(), sample.pixels())


def test_separation_is_scikit_learns_auc():
    from sklearn.metrics import roc_auc_score

    low, high = np.random.default_rng(0).integers(0, 9, (2, 50)) + np.array([[0], [2]])
    assert gini(low, high) == pytest.approx(2 * roc_auc_score(np.repeat([0, 1], 50), np.r_[low, high]) - 1)


def test_each_folds_fit_is_scikit_learns_kernel_ridge_without_that_fold():
    from sklearn.kernel_ridge import KernelRidge

    rng = np.random.default_rng(0)
    features, targets = rng.normal(0, 0.4, (2, 60, 3)).astype(np.float32)
    gram, folds = ridge.rbf(features, features), rng.integers(0, 4, 60)
    for fold, coefficients in enumerate(ridge.KernelRidge(features, targets, 0.05).coefficients_without(folds)):
        fit = KernelRidge(alpha=0.05, kernel="rbf", gamma=1).fit(features[folds != fold], targets[folds != fold])
        np.testing.assert_allclose(gram @ coefficients, fit.predict(features), atol=2e-3)

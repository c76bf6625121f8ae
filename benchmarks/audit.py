"""Scores the label audit on generated tasks with known answers, and prints its findings on real data.

python benchmarks/audit.py [--per-class 32] [--seeds 3] [--held-out] [DATA.npz | digits ...]
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from cvlesson.core.audit import audit
from cvlesson.core.data import Levels, Rows
from cvlesson.core.spec import parse_call

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from known_tasks import TASKS, outcomes

STANDARD = "hflip vflip rot90 rot180 invert blur jitter rotate zoom exposure contrast noise cutout"


def describe(finding, classes):
    target = "" if finding.becomes is None else f"→{classes[finding.becomes]} {finding.share:.2f}"
    return f"{classes[finding.label]}{target}{' remap' * finding.remappable}"


def score_suite(tasks, per_class, seeds):
    breaks, harmless, errors, remaps = Counter(), Counter(), [], Counter()
    for task in tasks:
        for seed in seeds:
            for outcome in outcomes(task, per_class, seed):
                finding, share = outcome.finding, outcome.share
                kind = "wrong class" if outcome.breaks and outcome.alarm and not outcome.found else finding.verdict
                (breaks if outcome.breaks else harmless)[kind] += 1
                if outcome.found and share is not None:
                    errors.append(abs(finding.share - share))
                    remaps["whole" if outcome.whole else "partial", finding.remappable] += 1
                if outcome.breaks != outcome.found or (outcome.alarm and not outcome.breaks):
                    what = "missed" if outcome.breaks else "false alarm"
                    print(f"  {what}: {task.name}, seed {seed}, {finding.call}:", kind, describe(finding, task.classes))
    for title, counts in (("breaks", breaks), ("harmless", harmless)):
        shares = ", ".join(f"{kind} {count} ({count / counts.total():.1%})" for kind, count in counts.most_common())
        print(f"{counts.total()} {title}: {shares}")
    print(f"error in share: mean {np.mean(errors):.3f}, 95th percentile {np.quantile(errors, 0.95):.3f}")
    for kind in ("whole", "partial"):
        print(f"remappable: {remaps[kind, True]} of {remaps[kind, True] + remaps[kind, False]} {kind} breaks")


def load(path):
    """scikit-learn's digits, or an .npz of `images` and `labels`, or of `x_train`, `y_train`, `x_test`, `y_test`."""
    if path == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return (digits.images[..., None] * 255 / 16).round().astype(np.uint8), digits.target
    with np.load(path) as file:
        if "images" in file:
            return file["images"], file["labels"]
        return tuple(np.concatenate([file[f"{axis}_train"], file[f"{axis}_test"]]) for axis in "xy")


def show_real(path, per_class, seeds, transforms):
    images, labels = load(path)
    names, labels = np.unique(labels, return_inverse=True)
    calls = [parse_call("transform", text) for text in transforms.split()]
    verdicts, shares, start = Counter(), {}, time.process_time()
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(labels))
        drawn = np.concatenate([order[labels[order] == label][:per_class] for label in range(len(names))])
        rows = Rows(images[drawn], labels[drawn], tuple(map(str, names)), drawn)
        for finding in audit(rows, calls, Levels.of(images), seed):
            verdicts[finding.verdict] += 1
            if finding.verdict == "becomes":
                shares.setdefault((str(finding.call), finding.label, finding.becomes), []).append(finding)
    seconds = (time.process_time() - start) / len(seeds)
    print(f"{path}: {len(drawn)} images, {seconds:.1f} CPU s a draw;", dict(verdicts.most_common()))
    for (call, a, b), found in sorted(shares.items()):
        share, remaps = np.mean([finding.share for finding in found]), sum(finding.remappable for finding in found)
        print(f"  {call} {names[a]}→{names[b]}: {len(found)} of {len(seeds)} draws, share {share:.2f}, {remaps} remaps")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", help="real data; without any, the generated tasks are scored")
    parser.add_argument("--per-class", type=int, default=32, help="32 is what is left of 40 without the test rows")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--held-out", action="store_true", help="the tasks that no threshold was set on")
    parser.add_argument("--transforms", default=STANDARD, help="for real data")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded before threads are limited)

    with threadpool_limits(1):
        for path in options.paths:
            show_real(path, options.per_class, seeds, options.transforms)
        if not options.paths:
            score_suite(
                [task for task in TASKS.values() if task.held_out == options.held_out], options.per_class, seeds
            )


if __name__ == "__main__":
    main()

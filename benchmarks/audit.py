"""Scores the label audit on generated tasks with known answers, or counts its verdicts on real data over seeds.

python benchmarks/audit.py [--held-out] [--per-class 32] [--seeds 1]
python benchmarks/audit.py DATA... [--model auto] [--group-by REGEX] [--transforms "hflip rot90"] [--seeds 5]
"""

import argparse
import re
import sys
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from cvlesson.checks.label_audit.verdicts import audit
from cvlesson.data.image_set import ImageSet
from cvlesson.features.network.model import load_model
from cvlesson.ops.parsing import parse_call
from cvlesson.readers.load import load_path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from held_out_tasks import HELD_OUT
from known_tasks import TASKS, outcomes

TRANSFORMS = "hflip vflip rot90 rotate:180 shear:20 translate:0.15 resized-crop:0.5 color-jitter grayscale erase"


def describe(finding, classes):
    name = classes[finding.label]
    if finding.verdict != "becomes":
        return f"{name} {finding.verdict}"
    return f"{name} becomes {classes[finding.becomes]}" + (", remappable" if finding.remappable else "")


def score_tasks(tasks, per_class, seeds):
    breaks, harmless, errors, remaps = Counter(), Counter(), defaultdict(list), Counter()
    for task in tasks:
        for seed in seeds:
            for outcome in outcomes(task, per_class, seed):
                finding = outcome.finding
                kind = "wrong class" if outcome.breaks and outcome.alarm and not outcome.found else finding.verdict
                (breaks if outcome.breaks else harmless)[kind] += 1
                if outcome.found and outcome.share is not None:
                    extent = "whole" if outcome.whole else "partial"
                    errors[extent].append(abs(finding.share - outcome.share))
                    remaps[extent] += finding.remappable
                if not outcome.found and (outcome.breaks or outcome.alarm):
                    what = "missed" if outcome.breaks else "false alarm"
                    print(f"  {what}: {task.name}, seed {seed}, {finding.call}: {describe(finding, task.classes)}")
    for title, counts in (("breaks", breaks), ("harmless", harmless)):
        shares = ", ".join(f"{kind} {count} ({count / counts.total():.1%})" for kind, count in counts.most_common())
        print(f"{counts.total()} {title}: {shares}")
    for extent, found in errors.items():
        print(f"{len(found)} {extent} breaks: share off by {np.mean(found):.3f}, {remaps[extent]} remappable")


def load(path, group_by):
    if path == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return ImageSet.of((digits.images[..., None] * 255 / 16).round().astype(np.uint8), digits.target)
    images = load_path(Path(path)).images
    if group_by:
        sources = [re.search(group_by, str(name)).group() for name in images.ids]
        images = replace(images, groups=np.unique(sources, return_inverse=True)[1])
    return images


def count_verdicts(images, calls, model, per_class, seeds):
    verdicts, findings, start = Counter(), defaultdict(Counter), time.process_time()
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(images))
        drawn = [order[images.labels[order] == label][:per_class] for label in range(len(images.classes))]
        for finding in audit(images.take(np.sort(np.concatenate(drawn))), calls, model, seed):
            verdicts[finding.verdict] += 1
            if finding.verdict != "no-break-found":
                findings[finding.call][describe(finding, images.classes)] += 1
    print(f"  {(time.process_time() - start) / len(seeds):.1f} CPU seconds a seed; {dict(verdicts.most_common())}")
    for call in calls:
        listed = "; ".join(f"{text} ({count})" for text, count in sorted(findings[call].items()))
        print(f"  {call}: {listed or 'no break found'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", help="real data, or `digits`; without any, the generated tasks are scored")
    parser.add_argument("--per-class", type=int, help="images to draw; by default 32 generated ones, or all real ones")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=300)
    parser.add_argument("--held-out", action="store_true", help="the generated tasks that were kept out of tuning")
    parser.add_argument("--transforms", default=TRANSFORMS)
    parser.add_argument("--model", default="none")
    parser.add_argument("--group-by", help="a regular expression that matches the part of a path that names its source")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    if not options.paths:
        tuned_on = [task for task in TASKS.values() if not task.held_out]
        score_tasks(HELD_OUT if options.held_out else tuned_on, options.per_class or 32, seeds)
    model = None if options.model == "none" else load_model(options.model)
    calls = [parse_call("transform", text) for text in options.transforms.split()]
    for path in options.paths:
        print(f"{path}, with the number of seeds of {len(seeds)} that gave each verdict")
        count_verdicts(load(path, options.group_by), calls, model, options.per_class, seeds)


if __name__ == "__main__":
    main()

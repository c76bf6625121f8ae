"""The train.py that `report --save` writes."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import arrows

from cvlesson.evaluation.outcome import Outcome, Targets
from cvlesson.export.code import training_script
from cvlesson.ops.augmentation import Augmentation
from cvlesson.ops.policy import Policy
from cvlesson.ops.registry import Call
from cvlesson.utils.arrays import Size
from cvlesson.utils.value_range import BYTE

pytestmark = pytest.mark.torch


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_train_py_trains_predicts_and_scores_each_class(cli, depth):
    import torch

    images, labels = arrows(24, colour=True)
    labels = np.where(labels == "left", "=left", labels)
    np.savez("data.npz", images=images.astype(depth) * depth(np.dtype(depth).itemsize ** 4), labels=labels)
    result, _ = cli.tables("report --data data.npz --try vflip:relabel --try noise --save ready")["result"]
    command = [sys.executable, "ready/train.py", "--steps", "3", "--batch-size", "16", "--workers", "0"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert len(re.findall(r"^epoch \d", printed, re.MULTILINE)) == 2
    assert re.findall(r"^  (\S+): \d\.\d{3} \(\d of [45]\)", printed, re.MULTILINE) == ["=left", "down", "up"]
    own, classifiers = (float(re.search(r"accuracy ([\d.]+),", line)[1]) for line in printed.splitlines()[-2:])
    assert (0 <= own <= 1, classifiers) == (True, round(result["test"], 3))
    assert torch.load("ready/weights.pt")["state_dict"]["fc.weight"].shape[0] == 3

    weights = Path("ready/weights.pt").read_bytes()
    assert subprocess.run(command, capture_output=True).returncode == 2
    assert Path("ready/weights.pt").read_bytes() == weights
    image = next(Path("ready").rglob("*.png"))
    printed = subprocess.run([*command, "--predict", image], capture_output=True, text=True, check=True).stdout
    assert re.fullmatch(rf"{re.escape(str(image))}\t(=left|down|up)\t[01]\.\d\d\n", printed)


def test_classes_are_weighed_by_their_counts_after_relabelling(tmp_path):
    swap = Augmentation(Call("transform", "hflip"), True, ((0, 1), (1, 0)), probability=0.5)
    (tmp_path / "train.py").write_text(training_script(None, Outcome(Targets(np.arange(2), None, False), np.arange(2))))
    policy, labels = Policy((swap,), ("a", "b", "c"), Size(8, 8), BYTE), [0] * 70 + [1] * 10 + [2] * 10
    weights = runpy.run_path(str(tmp_path / "train.py"))["class_weights"](labels, policy.classes, policy)
    assert weights.tolist() == pytest.approx([0.75, 0.75, 3])

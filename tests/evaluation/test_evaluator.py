from dataclasses import replace

import numpy as np

import cvlesson
from cvlesson.evaluation.fitting import Trial
from cvlesson.ops.parsing import parse_call, parse_setups
from cvlesson.ops.recipe import Pipeline


def test_the_shortcut_through_the_folds_equals_refitting_on_each_without_its_copies(digits):
    evaluator = cvlesson.load(digits, split="90/0/10", group_by="none").dataset.evaluator.within(500, 500, 500)
    trial = Trial(Pipeline.of(()), parse_call("probe", "kernel"), parse_setups("shift")[0])
    (shortcut,) = evaluator.validate([trial])
    refits = [replace(evaluator, folds=(fold,)).validate([trial])[0] for fold in evaluator.choosing]
    assert len(refits) == 5
    # Each refit measures the kernel's width anew, which moves its scores a little.
    np.testing.assert_allclose(shortcut.margins, np.concatenate([each.margins for each in refits]), atol=0.02)

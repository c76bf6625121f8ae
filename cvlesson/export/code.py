"""A policy as Python code for torchvision or Albumentations, and as a whole training script."""

from typing import Any, NamedTuple

import numpy as np

from cvlesson.core.value_range import BYTE, OVERSHOOT, UNIT, range_of
from cvlesson.export.library_calls import albumentations_call, torchvision_call
from cvlesson.features.network.model import Model
from cvlesson.ops.policy import HELPS, STANDARD, Policy

SMALL_NETWORK = "resnet18.a1_in1k"  # trained where the model in use is not one of timm's
FINE_TUNING_STEPS, SCRATCH_STEPS = 600, 3000  # customary for a few hundred images; not tuned


class Line(NamedTuple):
    """One transform of a policy, as pieces of code."""

    code: str  # always applied
    sometimes: str  # applied with its probability
    probability: float
    remap: str
    exclude: str
    comment: str


def training_script(model: Model | None) -> str:
    """A train.py for the folder that holds split.csv and policy.json. Without a model, it trains from scratch."""
    name, steps, most_epochs = (model.timm_name, FINE_TUNING_STEPS, 50) if model else (None, SCRATCH_STEPS, 300)
    options = {"model": ascii(name or SMALL_NETWORK), "steps": steps, "most_epochs": most_epochs}
    return _template("train.py.jinja").render(pretrained=model is not None, **options)


def _template(name: str) -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("cvlesson.export")
    return Environment(
        loader=loader, trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined
    ).get_template(name)


def as_code(policy: Policy, library: str) -> str:

    # Where only one transform is picked, the label decides among them all.
    picks_by_label = policy.probability is not None and any(each.needs_label for each in policy.augmentations)
    plain: list[Line] = []
    labelled: list[Line] = []
    for number, augmentation in enumerate(policy.augmentations):
        (labelled if picks_by_label or augmentation.needs_label else plain).append(_line(policy, number, library))
    plain_code, labelled_code = (" ".join(line.code for line in lines) for lines in (plain, labelled))
    return _template(f"{library}.py.jinja").render(
        policy=policy,
        input=policy.input_or_default,
        classes=ascii(list(policy.classes)),
        sorts_as_text=list(policy.classes) == sorted(policy.classes),
        plain=plain,
        labelled=labelled,
        plain_code=plain_code,
        labelled_code=labelled_code,
        used=plain_code + labelled_code,
        is_bytes=policy.value_range == BYTE,
        is_bit_depth=policy.value_range != UNIT and range_of(np.zeros(1, np.float32), policy.value_range) == UNIT,
        overshoot=OVERSHOOT,
    )


def _line(policy: Policy, number: int, library: str) -> Line:
    augmentation = policy.augmentations[number]
    write = torchvision_call if library == "torchvision" else albumentations_call
    code = write(augmentation.call, scales_noise=policy.probability is None)
    probability = 1 if augmentation.probability is None else augmentation.probability
    takes_probability = "{p}" in code or probability == 1
    sometimes = code if takes_probability else f"v2.RandomApply([{code}], p={{p}})"
    evidence = policy.evidence[number] if policy.evidence else ""
    return Line(
        code.format(p=1),
        sometimes.format(p=probability),
        probability,
        ascii({policy.classes[old]: policy.classes[new] for old, new in augmentation.remap}),
        ascii([policy.classes[label] for label in augmentation.excluded]),
        f"  # {evidence}" if evidence in (HELPS, STANDARD) else "",  # an edited file's own text never becomes code
    )

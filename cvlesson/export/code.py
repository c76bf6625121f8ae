"""A policy as Python code for torchvision or Albumentations, and the training script."""

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cvlesson.evaluation.outcome import Outcome
from cvlesson.features.network.model import Model
from cvlesson.ops.policy import HELPS, STANDARD, Policy
from cvlesson.ops.registry import Call
from cvlesson.ops.transforms.geometric import LEAST_ERASED, padded_share
from cvlesson.ops.transforms.photometric import RETONINGS
from cvlesson.utils.value_range import BYTE, OVERSHOOT, UNIT, range_of

if TYPE_CHECKING:
    from jinja2 import Template

SMALL_NETWORK = "resnet18.a1_in1k"  # trained where the model in use is not one of timm's
FINE_TUNING_STEPS, SCRATCH_STEPS = 600, 3000  # customary for a few hundred images; not tuned
# The deviations of OpenCV's Gaussian kernels, which are fixed tables up to size 9.
_SMALL_SIGMAS = {1: 0.1, 3: 0.85, 5: 1.08, 7: 1.39, 9: 1.7}


class Line(NamedTuple):
    """One transform of a policy, as pieces of code."""

    code: str
    probability: float
    remap: str
    exclude: str
    comment: str


def training_script(model: Model | None, tested: Outcome) -> str:
    """A train.py for the folder that holds split.csv and policy.json. Without a model, it trains from scratch."""
    name, steps, most_epochs = (model.timm_name, FINE_TUNING_STEPS, 50) if model else (None, SCRATCH_STEPS, 300)
    options = {"model": ascii(name or SMALL_NETWORK), "steps": steps, "most_epochs": most_epochs}
    clean = tested.clean or tested
    options["scores"] = [round(clean.targets._replace(balanced=each).mean(clean.hits), 3) for each in (False, True)]
    return _template("train.py.jinja").render(pretrained=model is not None, **options)


def as_code(policy: Policy, library: str) -> str:
    """A module that applies the policy with "torchvision" or "albumentations"."""
    picks_one = policy.probability is not None
    # Where only one transform is picked, the label decides among them all.
    picks_by_label = picks_one and any(each.needs_label for each in policy.augmentations)
    plain: list[Line] = []
    labelled: list[Line] = []
    for number, augmentation in enumerate(policy.augmentations):
        is_labelled = picks_by_label or augmentation.needs_label
        probability = 1 if augmentation.probability is None else augmentation.probability
        evidence = policy.evidence[number] if policy.evidence else ""
        line = Line(
            # The code around a labelled or picked transform decides whether it runs.
            _transform(library, augmentation.call, 1 if is_labelled or picks_one else probability, not picks_one),
            probability,
            ascii({policy.classes[old]: policy.classes[new] for old, new in augmentation.remap}),
            ascii([policy.classes[label] for label in augmentation.excluded]),
            f"  # {evidence}" if evidence in (HELPS, STANDARD) else "",  # an edited file's own text never becomes code
        )
        (labelled if is_labelled else plain).append(line)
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


def _transform(library: str, call: Call, probability: float, scales_noise: bool) -> str:
    code = _template(f"{library}_transform.py.jinja", finalize=_rounded).render(
        call.options,
        name=call.name,
        p=probability,
        scales_noise=scales_noise,
        LEAST_ERASED=LEAST_ERASED,
        RETONINGS=RETONINGS,
        padded_share=padded_share,
        gaussian_sigma=lambda size: _SMALL_SIGMAS.get(size, 0.15 * size + 0.35),
    )
    if not code.strip():
        raise LookupError(f"{library} has no code for {call.name}")
    return code.strip()


def _rounded(value: object) -> object:
    return f"{value:.6g}" if isinstance(value, float) else value


@cache
def _template(name: str, **options: Any) -> Template:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("cvlesson.export")
    return Environment(
        loader=loader, trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined, **options
    ).get_template(name)

"""A policy as Python code for torchvision or Albumentations, and the training script."""

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from cvlesson.evaluation.outcome import Outcome
from cvlesson.features.network.model import Model
from cvlesson.ops.policy import HELPS, STANDARD, Policy
from cvlesson.ops.registry import Call
from cvlesson.ops.transforms import LEAST_ERASED, RETONINGS, padded_share
from cvlesson.utils.value_range import BYTE, OVERSHOOT, UNIT, range_of

if TYPE_CHECKING:
    from jinja2 import Template

SMALL_NETWORK = "resnet18.a1_in1k"  # trained where the model in use is not one of timm's
FINE_TUNING_STEPS, SCRATCH_STEPS = 600, 3000  # customary for a few hundred images; not tuned
# The deviations of OpenCV's Gaussian kernels, which are fixed tables up to size 9.
_SMALL_SIGMAS = {1: 0.1, 3: 0.85, 5: 1.08, 7: 1.39, 9: 1.7}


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
    lines: dict[str, list[dict[str, Any]]] = {"plain": [], "labelled": []}
    for each, entry in zip(policy.augmentations, policy.entries(), strict=True):
        is_labelled = picks_by_label or each.needs_label
        probability = 1 if each.probability is None else each.probability
        line = {"probability": probability, "remap": ascii(entry["remap"]), "exclude": ascii(entry["spare"])}
        # The code around a labelled or picked transform decides whether it runs.
        line["code"] = _transform(library, each.call, 1 if is_labelled or picks_one else probability, not picks_one)
        # An edited file's own text never becomes code.
        line["comment"] = f"  # {entry['evidence']}" if entry.get("evidence") in (HELPS, STANDARD) else ""
        lines["labelled" if is_labelled else "plain"].append(line)
    code = {f"{kind}_code": " ".join(line["code"] for line in own) for kind, own in lines.items()}
    return _template(f"{library}.py.jinja").render(
        lines | code,
        used="".join(code.values()),
        policy=policy,
        input=policy.input_or_default,
        classes=ascii(list(policy.classes)),
        sorts_as_text=list(policy.classes) == sorted(policy.classes),
        is_bytes=policy.value_range == BYTE,
        is_bit_depth=policy.value_range != UNIT and range_of(np.zeros(1, np.float32), policy.value_range) == UNIT,
        overshoot=OVERSHOOT,
    )


def _transform(library: str, call: Call, probability: float, scales_noise: bool) -> str:
    known = {"LEAST_ERASED": LEAST_ERASED, "RETONINGS": RETONINGS, "padded_share": padded_share}
    known["gaussian_sigma"] = lambda size: _SMALL_SIGMAS.get(size, 0.15 * size + 0.35)
    template = _template(f"{library}_transform.py.jinja", finalize=_rounded)
    if code := template.render(known | call.options, name=call.name, p=probability, scales_noise=scales_noise).strip():
        return code
    raise LookupError(f"{library} has no code for {call.name}")


def _rounded(value: object) -> object:
    return f"{value:.6g}" if isinstance(value, float) else value


@cache
def _template(name: str, **options: Any) -> Template:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    options |= {"trim_blocks": True, "keep_trailing_newline": True, "undefined": StrictUndefined}
    return Environment(loader=PackageLoader("cvlesson.export"), **options).get_template(name)

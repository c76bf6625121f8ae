"""A policy as Python code for torchvision or Albumentations, and the training script."""

from typing import Any, NamedTuple

import numpy as np

from cvlesson.features.network.model import Model
from cvlesson.ops.policy import HELPS, STANDARD, Policy
from cvlesson.ops.registry import Call
from cvlesson.ops.transforms.geometric import LEAST_ERASED, padded_share
from cvlesson.ops.transforms.photometric import RETONINGS
from cvlesson.utils.value_range import BYTE, OVERSHOOT, UNIT, range_of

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


_INDENT = " " * 8  # of a line in a Compose
_FACTORS = ("brightness", "contrast", "saturation")
# The deviations of OpenCV's Gaussian kernels, which are fixed tables up to size 9.
_SMALL_SIGMAS = {1: 0.1, 3: 0.85, 5: 1.08, 7: 1.39, 9: 1.7}


def torchvision_call(call: Call, scales_noise: bool) -> str:
    values = list(call.options.values())
    first = _number(values[0]) if values else ""
    filled = "interpolation=BILINEAR, fill=FILL"
    match call.name:
        case "hflip":
            return "v2.RandomHorizontalFlip(p={p})"
        case "vflip":
            return "v2.RandomVerticalFlip(p={p})"
        case "rot90":
            return "QuarterTurn()"
        case "rot180":
            return "v2.Compose([v2.RandomHorizontalFlip(p=1), v2.RandomVerticalFlip(p=1)])"
        case "shift":
            return "v2.Pad([1, 1, -1, -1], fill=FILL)"
        case "jitter":
            shares = f"[min(1, (round(scale * {first}) + 0.49) / side) for side in (width, height)]"
            return f"v2.RandomAffine(0, translate={shares}, fill=FILL)"
        case "translate":
            return f"v2.RandomAffine(0, translate=({first}, {first}), fill=FILL)"
        case "rotate":
            return f"v2.RandomRotation({first}, {filled})"
        case "shear":
            return f"v2.RandomAffine(0, shear={_numbers(*[-values[0], values[0]] * 2)}, {filled})"
        case "zoom":
            return f"v2.RandomAffine(0, scale={_numbers(1 - values[0], 1 + values[0])}, {filled})"
        case "resized-crop":
            crop = f"v2.RandomResizedCrop({_crop_arguments(*values)})"
            pad = f'v2.Pad({_margins(values[2])}, padding_mode="reflect")'
            return _nested("v2.Compose([", pad, crop, closing="])") if values[2] else crop
        case "erase":
            ratio = _ratios(values[1], "1 / aspect")
            return f"v2.RandomErasing(p={{p}}, scale=({LEAST_ERASED}, {first}), ratio={ratio}, value=FILL)"
        case "cutout":
            area = _numbers(*[values[0] ** 2] * 2)
            return f"v2.RandomErasing(p={{p}}, scale={area}, ratio=(1 / aspect,) * 2, value=FILL)"
        case "brightness":
            return f"AddOffset({first} / 255, {first} / 255)"
        case "exposure":
            return f"AddOffset(-{first} / 255, {first} / 255)"
        case "contrast":
            return f"v2.ColorJitter(contrast={first})"
        case "color-jitter":
            return f"v2.ColorJitter({_by_name(call)})"
        case "grayscale":
            return "v2.RandomGrayscale(p={p})"
        case "retone":
            return _nested(
                "v2.RandomChoice([",
                *(f"v2.ColorJitter({name}={RETONINGS[name]})" for name in _FACTORS),
                f"v2.RandomPosterize(bits={RETONINGS['posterize']}, p=1)",
                f"v2.RandomSolarize(threshold={RETONINGS['solarize']}, p=1)",
                "v2.RandomAutocontrast(p=1)",
                "v2.RandomEqualize(p=1)",
                closing="])",
            )
        case "noise":
            return f"v2.GaussianNoise(sigma={'scale * ' * scales_noise}{first} / 255)"
        case "blur":
            return f"v2.GaussianBlur({_kernel_side(values[0])}, sigma={_sigma(values[0])})"
        case "invert":
            return "v2.RandomInvert(p={p})"
    raise LookupError(call.name)


def albumentations_call(call: Call, scales_noise: bool) -> str:
    values = list(call.options.values())
    first = _number(values[0]) if values else ""
    either_way = f"(-{first}, {first})"
    match call.name:
        case "hflip":
            return "A.HorizontalFlip(p={p})"
        case "vflip":
            return "A.VerticalFlip(p={p})"
        case "rot90":
            return "quarter_turn(height, width, p={p})"
        case "rot180":
            return "A.Sequential([A.HorizontalFlip(p=1), A.VerticalFlip(p=1)], p={p})"
        case "shift":
            return _affine("translate_px=(1, 1)")
        case "jitter":
            return _affine(f"translate_px=(-round(scale * {first}), round(scale * {first}))")
        case "translate":
            return _affine(f"translate_percent={either_way}")
        case "rotate":
            return _affine(f"rotate={either_way}")
        case "shear":
            return _affine(f"shear={either_way}")
        case "zoom":
            return _affine(f"scale={_numbers(1 - values[0], 1 + values[0])}, keep_ratio=True")
        case "resized-crop":
            crop = f"A.RandomResizedCrop({_crop_arguments(*values)}"
            if not values[2]:
                return crop + ", p={p})"
            pad = f"A.Pad({_margins(values[2])}, border_mode=cv2.BORDER_REFLECT_101)"
            return _nested("A.Sequential([", pad, crop + ")", closing="], p={p})")
        case "erase":
            ratio = _ratios(values[1], "aspect")
            return f"A.Erasing(scale=({LEAST_ERASED}, {first}), ratio={ratio}, fill=FILL, p={{p}})"
        case "cutout":
            sides = f"*[(max(1, round({first} * side)),) * 2 for side in (height, width)]"
            return f"A.CoarseDropout((1, 1), {sides}, fill=FILL, p={{p}})"
        case "brightness":
            return _offset(first, first)
        case "exposure":
            return _offset(f"-{first}", first)
        case "contrast":
            return f"A.ColorJitter(brightness=0, contrast={first}, saturation=0, hue=0, p={{p}})"
        case "color-jitter":
            return f"A.ColorJitter({_by_name(call)}, p={{p}})"
        case "grayscale":
            return "A.Lambda(image=to_gray, p={p})"
        case "retone":
            amounts = (
                ", ".join(f"{each}={RETONINGS[each] * (each == name):g}" for each in _FACTORS) for name in _FACTORS
            )
            return _nested(
                "A.OneOf([",
                *(f"A.ColorJitter({each}, hue=0, p=1)" for each in amounts),
                f"A.Posterize(num_bits={RETONINGS['posterize']}, p=1)",
                f"A.Solarize(threshold_range={_numbers(*[RETONINGS['solarize']] * 2)}, p=1)",
                'A.AutoContrast(method="pil", p=1)',
                "A.Equalize(p=1)",
                closing="], p={p})",
            )
        case "noise":
            return f"A.GaussNoise((min(1, {'scale * ' * scales_noise}{first} / 255),) * 2, p={{p}})"
        case "blur":
            return f"A.GaussianBlur(({_kernel_side(values[0])},) * 2, ({_sigma(values[0])},) * 2, p={{p}})"
        case "invert":
            return "A.InvertImg(p={p})"
    raise LookupError(call.name)


def _nested(opening: str, *calls: str, closing: str) -> str:
    return "\n".join([opening, *(f"{_INDENT}    {call}," for call in calls), _INDENT + closing])


def _crop_arguments(area: float, ratio: float, pad: float) -> str:
    return f"(height, width), scale=({padded_share(area, pad):.3g}, 1), ratio={_ratios(ratio, 'aspect')}"


def _margins(share: float) -> str:
    return f"(round({_number(share)} * width), round({_number(share)} * height))"


def _by_name(call: Call) -> str:
    return ", ".join(f"{name}={_number(value)}" for name, value in call.options.items())


def _affine(arguments: str) -> str:
    return f"A.Affine({arguments}, border_mode=cv2.BORDER_CONSTANT, fill=FILL, p={{p}})"


def _offset(low: str, high: str) -> str:
    limits = f"brightness_limit=({low} / 255, {high} / 255), contrast_limit=(0, 0)"
    return f"A.RandomBrightnessContrast({limits}, brightness_by_max=True, p={{p}})"


def _number(value: float) -> str:
    return f"{value:.6g}"


def _numbers(*values: float) -> str:
    return f"({', '.join(map(_number, values))})"


def _ratios(most: float, own: str) -> str:
    """The libraries' aspect ratios are absolute, where a transform's are relative to the image's own."""
    return f"({own} / {_number(most)}, {own} * {_number(most)})"


def _kernel_side(size: int) -> str:
    return f"int(scale * {size}) // 2 * 2 + 1"


def _sigma(size: int) -> str:
    return f"scale * {_number(_SMALL_SIGMAS.get(size, 0.15 * size + 0.35))}"

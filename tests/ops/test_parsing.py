import contextlib
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvlesson.data.splitting import Sizes
from cvlesson.ops.augmentation import Augmentation, Setup
from cvlesson.ops.parsing import parse_pipelines, parse_probes, parse_setups
from cvlesson.ops.recipe import Pipeline
from cvlesson.ops.registry import Call, operations, step
from cvlesson.utils.arrays import Size
from cvlesson.utils.errors import InputError


def values(parameter):
    if parameter.choices:
        return st.sampled_from(parameter.choices)
    low, high = max(parameter.param.min, -1e9), min(parameter.param.max, 1e9)
    if parameter.type is float:
        return st.floats(low, high)
    whole = st.integers(int(low), int(high))
    return st.builds(Size, whole, whole) if parameter.type is Size else whole.map(lambda n: n | parameter.param.odd)


@st.composite
def calls(draw, kind):
    operation = draw(st.sampled_from([op for op in operations(kind).values() if op.name != "raw"]))
    given = operation.parameters[: draw(st.integers(0, 2))]
    return Call(kind, operation.name, tuple(draw(values(parameter)) for parameter in given))


@given(
    st.lists(calls("step"), max_size=5),
    st.lists(st.tuples(calls("transform"), st.booleans()).map(lambda pair: Augmentation(*pair)), max_size=3),
    calls("probe"),
)
def test_whatever_is_printed_parses_back(steps, moves, probe):
    assert parse_pipelines(Pipeline.of(steps).text) == [Pipeline.of(steps)]
    assert parse_setups(Setup.of(moves).text) == [Setup.of(moves)]
    assert parse_probes(str(probe)) == [probe]
    assert parse_probes(probe.named)[0].options == probe.options


PIECES = [
    *",:/+x.-e 019=",
    "size",
    "k",
    "blur",
    "pca",
    "resize",
    "rotate",
    "relabel",
    "nearest",
    "nan",
    "inf",
    "²",
    "1e999",
    "%",
]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=12))
def test_any_text_parses_or_is_refused_as_bad_input(text):
    for parse in (parse_pipelines, parse_probes, parse_setups, Sizes.parse):
        with contextlib.suppress(InputError):
            assert parse(text)


def test_a_slash_lists_values_and_names():
    assert [p.text for p in parse_pipelines("blur:3/5,norm/scale")] == [
        "blur:3,norm",
        "blur:3,scale",
        "blur:5,norm",
        "blur:5,scale",
    ]


def test_case_and_spaces_are_free_and_the_spelling_is_kept():
    (pipeline,) = parse_pipelines("Blur:3, NORM")
    assert pipeline == ("Blur:3, NORM", parse_pipelines("blur:3,norm")[0].calls, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nrom", "did you mean norm"),
        ("norm,whitten:3", "step 2 of norm,whitten:3.*did you mean whiten"),
        ("blur:4", "an odd number"),
        ("norm:2", "takes 0 arguments"),
        ("hflip", "give it to --try"),
        ("norm,,pca", "empty name"),
        ("resize:3x", "N or WxH"),
        (",".join(["pca:" + "/".join(map(str, range(1, 11)))] * 6), "1,000,000 candidates"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_pipelines(text)


def test_arguments_go_by_name_or_by_place():
    assert [str(call) for call in parse_probes("conv:slack=0/1:filters=32")] == ["conv:32:7:0:0", "conv:32:7:0:1"]
    assert parse_probes("conv:32:slack=0") == parse_probes("conv:32:7:0:0")
    assert parse_probes("conv:32:7:0:0")[0].named == "conv:filters=32:slack=0"


@pytest.mark.parametrize(
    ("text", "message"),
    [("conv:filter=3", "did you mean filters"), ("conv:3:filters=3", "twice"), ("conv:patch=3:5", "has no name")],
)
def test_mistakes_in_named_arguments_are_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_probes(text)


def test_a_slash_lists_choices_as_it_lists_numbers():
    @step
    def half(images, *, side: Literal["top", "bottom"] = "top"):
        return images[:, :6] if side == "top" else images[:, 6:]

    assert [p.text for p in parse_pipelines("half:side=top/bottom/norm")] == [
        "half:side=top",
        "half:side=bottom",
        "norm",
    ]
    with pytest.raises(InputError, match="give top or bottom"):
        parse_pipelines("half:left")

"""The automatic search, and the advice that comes with it."""

import numpy as np
import pytest
from networks import photo_crops, write_network
from samples import arrows, write_folder

import cvlesson
from cvlesson.selection.advice import doubling_gain


@pytest.fixture
def tiny(tmp_path):
    write_network(tmp_path / "tiny.onnx")
    return tmp_path / "tiny.onnx"


def advised(answer):
    return {row["question"]: row["choice"] for row in answer.tables["advice"] if row["advised"]}


def noise(count, height, width, channels=3):
    return np.random.default_rng(0).integers(60, 160, (count, height, width, channels)).astype(np.uint8)


@pytest.mark.network
def test_the_default_network_wins_on_real_photographs_and_a_second_run_embeds_nothing(cli, tmp_path, monkeypatch):
    write_folder(tmp_path / "photos", *photo_crops(24))
    line = "sweep --data photos --model auto --group-by none --split 60/0/40 --cache features"
    first = cli.json(line)
    (result,) = first["tables"]["result"]
    assert first["run"]["model"]["name"] == "dinov2-small"
    assert result["probe"] == "stack"
    assert result["test"] > 0.9
    monkeypatch.setattr("onnxruntime.InferenceSession.run", None)
    assert cli.json(line) == first


def test_a_network_that_is_blind_to_geometry_costs_nothing_where_geometry_is_the_label(tmp_path):
    write_network(tmp_path / "tiny.onnx", (1, 3, 32, 32))
    images, labels = arrows(40, size=(32, 32))
    data = cvlesson.load(images, labels, group_by="none", model=tmp_path / "tiny.onnx")
    answer = cvlesson.search(data)
    assert cvlesson.compare(data, "raw", "pretrained").tables["accuracy"][0]["pretrained"] < 0.9
    assert answer.tables["result"][0]["test"] > 0.95


def test_advice_finds_that_colour_and_the_edges_of_the_frame_carry_the_label(tiny):
    images, labels = noise(80, 40, 120), np.arange(80) % 2
    images[labels == 0, :, :25, 0] += 60  # as bright as the other class, by the weights of luma
    images[labels == 1, :, :25, 1] += 31
    answer = cvlesson.search(cvlesson.load(images, labels, group_by="none", model=tiny))
    assert advised(answer) == {"fit": "stretch", "colour": "colour"}
    assert {row["choice"]: row["score"] for row in answer.tables["advice"]}["crop"] < 0.7
    assert {row["choice"]: row["high"] for row in answer.tables["advice"]}["grey"] < 0
    assert any("224x224" in sentence for sentence in answer.summary)
    assert any("grey" in sentence and "points" in sentence for sentence in answer.summary)


@pytest.mark.network
def test_the_classifier_and_the_advice_take_more_pixels_where_the_label_is_fine_detail():
    labels = np.arange(30) % 2
    stripes = (np.arange(448) % 2 * 80).astype(np.uint8)  # gone where the whole image is squeezed to 224 pixels
    images = noise(30, 224, 448, 1) + np.where(labels[:, None, None, None], stripes[:, None], np.uint8(40))
    answer = cvlesson.search(cvlesson.load(images, labels, group_by="none", model="auto"))
    assert advised(answer)["size"] == "224"
    assert [answer.tables["result"][0][name] for name in ("probe", "test")] == ["stack:224", 1]


def test_labels_that_cannot_be_learned_get_no_advice_and_no_gain():
    answer = cvlesson.search(cvlesson.load(noise(120, 8, 8, 1), np.arange(120) % 4 == 0, group_by="none"))
    (advice,) = [topic.points for topic in answer.report.topics if topic.title == "Preprocessing"]
    assert len(advice) == 1
    assert "chance" in advice[0]
    assert not any("points" in sentence for sentence in answer.summary)


def test_the_gain_is_never_of_a_pipeline_against_itself_and_the_curve_rises(digits):
    answer = cvlesson.search(cvlesson.load(digits, group_by="none"))
    (gain,) = answer.tables["gain"]
    assert (gain["repr"], gain["probe"]) != (gain["against"], gain["against_probe"])
    curve = answer.tables["learning_curve"]
    assert [round(row["images"] / curve[0]["images"]) for row in curve] == [1, 2, 4, 8]
    assert curve[0]["high"] < curve[-1]["low"]


@pytest.mark.parametrize("power", [-1, -0.5, 0, 0.1])
def test_the_projection_is_exact_for_a_power_law_and_never_a_loss(power):
    sizes = np.array([50, 100, 200, 400])
    errors = 0.2 * (sizes / 100) ** power
    expected = max(0, 0.2 * (5**power - 10**power))
    assert doubling_gain(sizes, errors, 500) == pytest.approx(expected, abs=1e-12)

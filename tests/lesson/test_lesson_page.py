"""The lesson's page: what it holds, and its controls in a real browser."""

import html
import json
import re
from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from browser import browser, open_page  # noqa: F401
from conftest import Command
from lesson_ideas import missing_from
from PIL import Image

import cvlesson
from cvlesson.lesson.exercises import exercises


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "lesson.html"
    Command()("report --out", path)
    return path


def views_of(path):
    return json.loads(re.search(r'id="views">(.*?)</script>', path.read_text(encoding="utf-8"))[1])


def says_wide(lit):
    rows, columns = np.nonzero(lit)
    return bool(len(rows)) and np.ptp(columns) > np.ptp(rows)


def test_the_page_states_all_thirteen_ideas_and_offers_the_tables(lesson):
    source = lesson.read_text(encoding="utf-8")
    assert missing_from(html.unescape(re.sub("<[^>]*>", " ", source))) == {}
    tables = source.split('id="tables"')[1].split("</section>")[0]
    assert [figure for figure in ("32.9", "0.6937", "0.9125", "0.7063") if figure not in tables] == []
    assert not re.search(r"""(src|href)=["']?(?!["']?(data:|#))""", source)


def test_the_slider_shows_what_the_rule_does(lesson):
    views = views_of(lesson)
    images, labels = cvlesson.load_lesson().part("train")
    for transform, moved, truth in (("none", images, labels), ("rot90", np.rot90(images, -1, (1, 2)), 1 - labels)):
        view = views["raw"][transform]
        shown = [np.asarray(Image.open(BytesIO(b64decode(url.split(",")[1])))) for url in view["images"]]
        assert all(any(np.array_equal(image, each[..., 0]) for each in moved) for image in shown)
        for frame in view["frames"]:
            lit = [image >= int(frame["threshold"]) for image in shown]
            assert frame["lit"] == [np.packbits(mask).tobytes().hex() for mask in lit]
            assert frame["says"] == ["wide" if says_wide(mask) else "tall" for mask in lit]
            predicted = [says_wide(image[..., 0] >= int(frame["threshold"])) for image in moved]
            assert f"right for {np.sum(predicted == truth)} of 160" in frame["score"]


def test_scale_and_extra_light_under_norm_change_no_frame(lesson):
    def lit(representation, transform):
        return [frame["lit"] for frame in views[representation][transform]["frames"]]

    views = views_of(lesson)
    assert lit("scale", "none") == lit("raw", "none") != lit("raw", "brightness")
    assert lit("norm", "brightness") == lit("norm", "none")


def test_the_exercises_follow_the_seed():
    answers = []
    for seed in range(0, 20_000, 1000):
        baseline, box, normalized, brightened, in_raw, turned = found = exercises(
            cvlesson.load_lesson(seed=seed).dataset
        )
        answers.append([exercise.answer for exercise in found])

        def numbers(exercise):
            return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", exercise.question)]

        tall, wide, *_ = numbers(baseline)
        assert baseline.answer == max(tall, wide) / 160
        columns = np.nonzero(np.array(box.image) >= numbers(box)[0])[1]
        assert box.answer == (np.ptp(columns) + 1 if len(columns) else 0)
        mean, deviation, value = numbers(normalized)
        assert normalized.answer == pytest.approx((value - mean) / deviation)
        assert brightened.answer == numbers(brightened)[1]
        threshold, mean, deviation = numbers(in_raw)
        assert (in_raw.answer - mean) / deviation == pytest.approx(threshold)
        assert turned.answer == numbers(turned)[1]
    assert all(len(set(column)) > 2 for column in zip(*answers, strict=True))


@pytest.mark.browser
def test_each_result_waits_for_a_prediction_made_by_keyboard(open_page, lesson):  # noqa: F811
    page = open_page(lesson)
    assert "0.9250" not in page.inner_text("body")
    assert page.locator(".conclusion:visible, .result:visible").count() == 0
    predictions = page.locator(".prediction").all()
    assert len(predictions) >= 10
    for prediction in predictions:
        prediction.locator("button").press("Enter")
        assert not prediction.locator(".result").is_visible()
        prediction.locator("input").first.focus()
        page.keyboard.press("Space")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        assert prediction.locator(".result:focus").is_visible()
        expected = "As you predicted." if prediction.get_attribute("data-answer") == "0" else "Not what you predicted."
        assert prediction.locator(".outcome b").inner_text() == expected
    assert page.locator(".conclusion:visible").count() == 4
    assert missing_from(page.inner_text("body")) == {}


@pytest.mark.browser
def test_tab_leads_from_a_result_to_the_next_question(open_page, lesson):  # noqa: F811
    page = open_page(lesson)
    first, second = page.locator("#representations .prediction").all()[:2]
    first.get_by_label("It changes no more").check()
    first.locator("button").click()
    page.keyboard.press("Tab")
    assert second.locator("input:focus").count() == 1


@pytest.mark.browser
def test_the_slider_and_its_switches_work_by_keyboard(open_page, lesson):  # noqa: F811
    page, views = open_page(lesson), views_of(lesson)

    def shows(representation, transform, place):
        frame = views[representation][transform]["frames"][place]
        assert page.inner_text("#slider output") == frame["threshold"]
        assert page.inner_text("#slider .score").startswith(frame["score"])
        for row, panel in enumerate(page.locator(".panels figure").all()):
            squares = re.findall(r"M(\d+)\.2 (\d+)\.2", panel.locator("path").get_attribute("d"))
            lit = np.unpackbits(np.frombuffer(bytes.fromhex(frame["lit"][row]), np.uint8)).reshape(12, 12)
            assert [[int(y), int(x)] for x, y in squares] == np.argwhere(lit).tolist()
            box = [int(panel.locator(".box").get_attribute(name)) for name in ("y", "x", "height", "width")]
            assert box == frame["boxes"][row]
            assert panel.locator(".says").inner_text().startswith(f"says {frame['says'][row]}")

    shows("raw", "none", 8)
    page.locator("#slider input").first.focus()
    for key in ("ArrowRight", "ArrowRight", "Tab", "Tab", "ArrowRight", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    shows("norm", "none", 11)
    assert page.get_attribute("#threshold", "aria-valuetext") == "1.65"
    for key in ("End", "Shift+Tab", "ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    shows("norm", "rot90", 16)
    assert all("(was " in label for label in page.locator(".panels .label").all_inner_texts())
    assert "rot90, which changes 160" in page.inner_text("#slider .score")


@pytest.mark.browser
def test_an_exercise_is_checked_as_people_type_numbers(open_page, lesson):  # noqa: F811
    exercise = open_page(lesson).locator(".exercise").first
    for typed, reply in (
        ("0.53", "Right."),
        ("0.47", "Not yet"),
        (" 0,5312 ", "Right."),
        ("", "Type a number."),
        ("half", "Type a number."),
    ):
        exercise.locator("input").fill(typed)
        exercise.locator("input").press("Enter")
        assert exercise.locator("output").inner_text().startswith(reply)
    assert "85 / 160" not in exercise.inner_text()
    exercise.locator("summary").press("Enter")
    assert "85 / 160" in exercise.inner_text()


@pytest.mark.browser
@pytest.mark.parametrize("dark", [False, True])
def test_a_phone_shows_everything_without_scrolling_sideways(open_page, lesson, dark):  # noqa: F811
    page = open_page(lesson, width=360, dark=dark)
    page.check("#show-all")
    for summary in page.locator("#further > details > summary").all():
        summary.click()
    assert missing_from(page.inner_text("body")) == {}
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 128) == dark


@pytest.mark.browser
def test_without_javascript_every_result_shows(open_page, lesson):  # noqa: F811
    page = open_page(lesson, script=False)
    assert missing_from(page.inner_text("body")) == {}
    assert page.locator("button:visible").count() == 0

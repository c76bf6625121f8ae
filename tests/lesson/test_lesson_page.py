"""The lesson's page: what it holds, and its controls in a real browser."""

import html
import json
import re
from base64 import b64decode
from collections import Counter
from io import BytesIO

import numpy as np
import pytest
from browser import browser, open_page  # noqa: F401
from conftest import Command
from lesson_ideas import missing_from
from PIL import Image

import cvlesson
from cvlesson.lesson.page import histograms, slider_views
from cvlesson.render.html import environment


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


@pytest.mark.parametrize("seed", [5, 8, 10, 50_000, 122_000, 20260218])
def test_the_slider_opens_with_norm_ahead_of_raw(seed):
    views = slider_views(cvlesson.load_lesson(seed=seed).dataset, len)
    raw, scale, norm = (
        int(re.search(r"\d+", view["none"]["frames"][view["none"]["start"]]["score"])[0]) for view in views.values()
    )
    assert raw == scale < norm


def test_the_histogram_counts_a_tie_as_neither_a_gain_nor_a_loss():
    (chart,) = histograms({"mean": np.array([-0.025, -0.00625, 0, 0, 0, 0.00625])})
    (line,) = chart.marked
    assert (chart.positions[line], sum(chart.values[:line]), sum(chart.values[line:])) == (0, 2, 1)


def test_the_pages_commands_run_as_copied(cli, lesson):
    commands = list(map(html.unescape, re.findall(r"<pre[^>]*>(.*?)</pre>", lesson.read_text(encoding="utf-8"))))
    *on_the_lesson, other_seed, own_photos = commands
    assert other_seed == "cvlesson report --seed 20261218 --out lesson-20261218.html"
    assert own_photos.endswith("--save ready/\ncvlesson predict ready/ --data new/")
    found = [cli.json(command.removeprefix("cvlesson ")) for command in on_the_lesson]
    assert [row["repr"] for row in found[1]["tables"]["accuracy"]] == ["norm", "blur:3,norm"]  # only the blur differs


def test_the_exercises_are_right_and_vary_even_between_neighbouring_seeds():
    render, answers = environment("cvlesson.lesson").get_template("exercises.html").module.exercises, []
    for seed in range(300):
        data = cvlesson.load_lesson(seed=seed)
        source = str(render(data.dataset.images, data.part("test")[1], 1.65))
        baseline, box, normalized, brightened, in_raw, turned = found = [
            float(answer) for answer in re.findall(r'data-answer="(.*?)"', source)
        ]
        answers.append(found)
        given = [
            [float(number) for number in re.findall(r"\d+(?:\.\d+)?", question)]
            for question in re.findall(r"<label.*?>(.*?)</label>", source, re.DOTALL)
        ]
        assert baseline == max(given[0][:2]) / 160
        image = np.array(re.findall(r">(\d+)</td>", source), int).reshape(12, 12)
        assert box == np.ptp(np.nonzero(image >= given[1][0])[1]) + 1
        mean, deviation, value = given[2]
        assert normalized == pytest.approx((value - mean) / deviation)
        assert brightened == given[3][1]
        threshold, mean, deviation = given[4]
        assert (in_raw - mean) / deviation == pytest.approx(threshold)
        assert turned == given[5][1]
    for column, digits in zip(zip(*answers, strict=True), (2, 0, 1, 1, 0, 0), strict=True):
        counts = Counter(round(answer, digits) for answer in column)
        assert max(counts.values()) < 100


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
    first.get_by_label("It stays the same").check()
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

    shows("raw", "none", 9)
    page.locator("#slider input").first.focus()
    for key in ("ArrowRight", "ArrowRight", "Tab", "Tab", "ArrowRight"):
        page.keyboard.press(key)
    shows("norm", "none", 12)
    page.keyboard.press("ArrowLeft")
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
def test_right_goes_when_the_answer_changes(open_page, lesson):  # noqa: F811
    page = open_page(lesson)
    exercise = page.locator(".exercise").first
    exercise.locator("input").fill("0.53")
    exercise.locator("input").press("Enter")
    assert exercise.locator("output").inner_text() == "Right."
    exercise.locator("input").press("9")
    assert exercise.locator("output").inner_text() == ""
    page.reload()
    assert (exercise.locator("input").input_value(), exercise.locator("output").inner_text()) == ("0.539", "")


@pytest.mark.browser
def test_progress_survives_a_reload_until_it_is_forgotten(open_page, lesson, tmp_path):  # noqa: F811
    def progress():
        said = page.locator(".revealed .outcome b, .exercise output").all_inner_texts()
        return list(filter(None, said)), page.is_checked("#show-all")

    path = tmp_path / "lesson.html"
    path.write_bytes(lesson.read_bytes())
    page = open_page(path)
    page.get_by_label("Tall", exact=True).check()
    page.locator(".prediction button").first.click()
    page.locator(".exercise input").first.fill("0.53")
    page.keyboard.press("Enter")
    page.check("#show-all")
    page.reload()
    assert progress() == (["Not what you predicted.", "Right."], True)
    assert page.get_by_label("Tall", exact=True).is_checked()

    Command()("report --seed 10 --force --out", path)
    page.reload()
    assert progress() == ([], False)
    assert "over 200 data sets, the threshold rule gains" in page.locator("#representations .conclusion").text_content()

    path.write_bytes(lesson.read_bytes())
    page.reload()
    assert progress()[0]
    with page.expect_navigation():
        page.click("#start-again")
    assert progress() == ([], False)


@pytest.mark.browser
def test_the_page_works_where_the_browser_refuses_storage(open_page, lesson):  # noqa: F811
    page = open_page(lesson)
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new Error('refused'); }})")
    page.reload()
    page.get_by_label("Wide", exact=True).check()
    page.locator(".prediction button").first.click()
    assert page.locator(".outcome b").first.inner_text() == "As you predicted."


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

"""Real pages, reviewed in a browser; then the command that they show is run on the file that they give."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from browser import browser, open_page  # noqa: F401
from PIL import Image
from reports import photos as pictures
from reports import report_of
from samples import arrows, write_folder

import cvlesson
from cvlesson.render.blocks import Queue, Review
from cvlesson.render.html import as_html

REPORT = "report --data photos --try hflip --seed 3 --out report.html --save ready"
WRONG = ("train/up/000.png", "train/up/001.png", "train/left/002.png", "train/left/003.png")  # all point down
HOSTILE = ('=1+1, "é"', "<img src=x onerror=alert(1)>", "@日本;__proto__")


@pytest.fixture(scope="module")
def reported(tmp_path_factory, command):
    """Four wrong labels, two images that leak into test, and a copy within train."""
    folder = tmp_path_factory.mktemp("review")
    data = write_folder(folder / "photos/train", *arrows(50, (40, 40), colour=True)).parent
    write_folder(data / "test", *arrows(12, (40, 40), colour=True, seed=1))
    for name in WRONG:
        (data / "train/down" / Path(name).name).rename(data / name)
    for source, copy in (("down/010", "test/down/leak1"), ("up/110", "test/up/leak2"), ("left/060", "train/left/copy")):
        shutil.copy(data / f"train/{source}.png", data / f"{copy}.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        command(REPORT)
    return folder


@pytest.fixture
def page(reported, cli, tmp_path, open_page):  # noqa: F811
    shutil.copytree(reported, tmp_path, dirs_exist_ok=True)
    return started(open_page("report.html"))


def started(page):
    page.locator("#summary a.button").press("Enter")
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def shown(page):
    return page.locator("#stage figure img").last.get_attribute("alt")


def name_class(page, name):
    press(page, "c")
    page.keyboard.insert_text(name)
    press(page, "Enter")


def download(page):
    with page.expect_download() as waiting:
        press(page, "s")
    waiting.value.save_as(waiting.value.suggested_filename)
    with Path(waiting.value.suggested_filename).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def run_shown(cli, page):
    return cli.json(page.inner_text("#finish pre").removeprefix("cvlesson "))


def asked(path):
    """The paths in each queue of a page."""
    found = re.search(r'id="review-data">(.*?)</script>', Path(path).read_text(encoding="utf-8"))
    data = json.loads(found[1]) if found else {"queues": []}
    return {kind: [data["images"][str(item["row"])]["path"] for item in items] for kind, _, items in data["queues"]}


def saved_split():
    with Path("ready/split.csv").open(encoding="utf-8") as file:
        return {row["path"].removeprefix("../photos/"): row for row in csv.DictReader(file)}


@pytest.mark.browser
@pytest.mark.parametrize("renames", [False, True])
def test_what_was_decided_by_keyboard_is_applied_and_not_asked_again(cli, page, renames):
    relabelled, dropped, kept, renamed = asked("report.html")["suspects"][:4]
    assert {relabelled, dropped, renamed} <= set(WRONG)
    assert shown(page) == relabelled
    assert page.locator("#stage .examples img").count() == 6
    press(page, "r", "d", "k")
    name_class(page, "dow")
    assert "3 of the last 4" in page.inner_text("#yield")
    page.locator("button[data-queue=pairs]").press("Enter")
    assert asked("report.html")["pairs"] == ["test/down/leak1.png", "test/up/leak2.png", "train/left/copy.png"]
    press(page, "d", "m", "d")
    assert list(download(page)[0]) == ["digest", "path", "label", "split", "group", "reviewed"]

    def now(name):
        return name.replace(".png", "-new.png") if renames else name

    if renames:
        for file in list(Path("photos").rglob("*.png")):
            file.rename(now(str(file)))
        write_folder(Path("photos/train"), *arrows(4, (40, 40), colour=True, seed=2))
    result = run_shown(cli, page)
    assert result["run"]["seed"] == 3
    assert "unmatched" not in [note["code"] for note in result["notes"]]
    split = saved_split()
    assert [split[now(name)]["label"] for name in (relabelled, kept, renamed)] == ["down", kept.split("/")[1], "down"]
    unused = {name for name, row in split.items() if row["split"] == "unused"}
    assert unused == {now(name) for name in (dropped, "test/down/leak1.png", "train/left/copy.png")}
    assert split[now("test/up/leak2.png")]["split"] != "test"
    assert "leak" not in [problem["code"] for problem in result["problems"]]
    again = asked("report.html")
    assert "pairs" not in again
    assert not {*map(now, (relabelled, dropped, kept, renamed))} & {*again.get("suspects", ())}


@pytest.mark.browser
def test_the_next_file_holds_the_earlier_decisions(cli, page):
    press(page, "d")
    page.click("button[data-queue=pairs]")
    press(page, "k")
    first = download(page)
    run_shown(cli, page)
    page.reload()
    assert "test/down/leak1.png" not in asked("report.html")["pairs"]
    press(started(page), "u", "d")  # the earlier page's steps are not this one's to undo
    second = download(page)
    assert len(second) > len(first)
    assert all(row in second for row in first)
    assert page.inner_text("#finish pre").count("--decisions") == 1


@pytest.mark.browser
def test_progress_and_undo_survive_a_reload(page):
    first, second, third = asked("report.html")["suspects"][:3]
    press(page, "r", "d")
    page.reload()
    assert shown(started(page)) == third
    press(page, "u")
    assert shown(page) == second
    assert [(row["path"], row["label"]) for row in download(page)] == [(first, "down")]


@pytest.mark.browser
def test_many_are_decided_at_once_and_undone_at_once(page):
    first, _, third = asked("report.html")["suspects"][:3]
    press(page, "g", "Space", "ArrowRight", "ArrowRight", "Space", "d")
    assert {(row["path"], row["split"]) for row in download(page)} == {(first, "unused"), (third, "unused")}
    press(page, "Control+z")
    assert page.locator(".cell.decided").count() == 0
    press(page, "a", "k")
    assert page.inner_text("button[data-queue=suspects] span").startswith(
        f"{min(18, len(asked('report.html')['suspects']))}/"
    )


@pytest.mark.browser
def test_it_works_where_storage_is_refused(page):
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new Error('refused'); }})")
    page.reload()
    press(started(page), "d")
    assert page.is_visible("#storage")
    assert len(download(page)) == 1


@pytest.mark.browser
def test_an_image_enlarges_and_keys_decide_nothing_meanwhile(page):
    first = shown(page)
    press(page, "e")
    assert page.locator(".enlarged img").bounding_box()["height"] > 600
    press(page, "d", "Escape")
    assert shown(page) == first


@pytest.mark.browser
def test_every_command_is_copied_by_keyboard(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    for code in page.locator("pre:visible").all():
        button = code.locator("+ button")
        button.press("Enter")
        button.get_by_text("Copied").wait_for()
        assert page.evaluate("navigator.clipboard.readText()") == code.text_content()


@pytest.mark.browser
@pytest.mark.parametrize("dark", [False, True])
def test_a_phone_reviews_by_tap(reported, open_page, dark):  # noqa: F811
    page = started(open_page(reported / "report.html", 390, dark))
    for button in ("#key-R", "#key-G", "#cursor", "#key-D", "button[data-queue=pairs]", "#key-M"):
        page.click(button)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.inner_text("#tally").startswith("3 decisions")


@pytest.mark.browser
def test_without_scripts_the_suspects_are_a_gallery(reported, open_page):  # noqa: F811
    page = open_page(reported / "report.html", script=False)
    listed = [image.get_attribute("alt") for image in page.locator("#listed img").all()]
    assert listed == asked(reported / "report.html")["suspects"]
    assert not page.is_visible("#desk")


@pytest.mark.browser
@pytest.mark.parametrize("script", [True, False])
def test_a_cell_of_the_confusion_matrix_leads_to_its_mistakes(cli, open_page, script):  # noqa: F811
    write_folder(Path("photos/train"), *arrows(30))
    write_folder(Path("photos/test"), *arrows(8, seed=1))
    Path("photos/test/down/000.png").rename("photos/test/up/wrong.png")
    cli("report --data photos --try hflip --out report.html")
    page = open_page("report.html", script=script)
    assert page.locator(".mistakes:visible").count() == 0
    page.get_by_label("of up taken for down").press("Enter")
    assert "test/up/wrong.png" in page.inner_text(".mistakes:visible")


@pytest.mark.browser
def test_hostile_names_stay_text_on_the_page_and_in_the_file(cli, open_page):  # noqa: F811
    images, labels = arrows(40, (24, 24))
    labels = np.array(HOSTILE, object)[np.unique(labels, return_inverse=True)[1]]
    labels[:3] = HOSTILE[1]
    data = write_folder(Path("my 'photos'"), images, labels)
    for file in list(data.rglob("*.png")):
        file.rename(file.with_stem(f'-{file.stem}, "<!--<script>" {{{{x}}}}'))
    cli("report --try hflip --out report.html --data", data)
    page = started(open_page("report.html"))
    first, second, third = asked("report.html")["suspects"][:3]
    assert first in page.inner_text("#stage")
    press(page, "r")
    name_class(page, "-2+3|'x'")
    name_class(page, "日本")
    assert not [cell for row in download(page) for cell in row.values() if cell.startswith(tuple("=+-@"))]
    run_shown(cli, page)
    decided = cvlesson.load(data, decisions="decisions.csv").dataset.images
    label = dict(zip(decided.ids, np.array(decided.classes)[decided.labels], strict=True))
    assert [label[first], label[second], label[third]] == [HOSTILE[0], "-2+3|'x'", HOSTILE[2]]


def label_new_images(cli, open_page, source):  # noqa: F811
    """Confirms the sure ones, drops one of the rest and gives another a class."""
    images, _ = arrows(12, (40, 40), colour=True, seed=5)
    noise = np.random.default_rng(0).integers(0, 256, (4, 40, 40, 3), np.uint8)
    Path("new").mkdir()
    for number, image in enumerate([*images, *noise]):
        Image.fromarray(image).save(f"new/{number:02}.png")
    cli("predict", source, "--data new --out new.html")
    page, queues = started(open_page("new.html")), asked("new.html")
    assert sorted([*queues["unsure"], *queues["sure"]]) == [f"{number:02}.png" for number in range(40)]
    press(page, "d", "2")
    page.locator("button[data-queue=sure]").press("Enter")
    press(page, *"ak" * 3)
    download(page)
    return run_shown(cli, page), queues


@pytest.mark.browser
def test_labelled_new_images_join_train_and_are_not_asked_again(cli, page, open_page):  # noqa: F811
    before = saved_split()
    _, queues = label_new_images(cli, open_page, "ready")
    after, (dropped, named, *skipped) = saved_split(), queues["unsure"]
    assert all(after[name]["split"] == row["split"] for name, row in before.items())
    new = {name.removeprefix("../new/"): row for name, row in after.items() if name not in before}
    assert {name: row["split"] for name, row in new.items()} == {
        dropped: "unused",
        **dict.fromkeys([named, *queues["sure"]], "train"),
    }
    assert new[named]["label"] == "left"
    assert new["00.png"]["label"] == "down"
    cli("predict ready --data new --out new.html --force")
    assert sorted(name for names in asked("new.html").values() for name in names) == sorted(skipped)


@pytest.mark.browser
def test_without_a_saved_split_the_labelled_images_go_to_a_folder(cli, page, open_page):  # noqa: F811
    shutil.copy("ready/recipe.npz", "recipe.npz")
    _, queues = label_new_images(cli, open_page, "recipe.npz")
    assert sum(len(cvlesson.load("new-labelled").ids(name)) for name in ("train", "validation", "test")) == (
        len(queues["sure"]) + 1
    )


@pytest.mark.parametrize("outputs", ["--out report.html", "--out report.md", "--save ready"])
def test_the_next_commands_run_as_copied(cli, reported, outputs):
    shutil.copytree(reported / "photos", "photos")
    for command in cli.json("report --data photos --try hflip", outputs)["next"]:
        cli(command.removeprefix("cvlesson "))


def test_500_suspects_fit_under_5_mb_and_the_page_says_how_many_there_are():
    photos = pictures(500)
    images = {row: {"digest": f"d{row}", "path": f"{row}.jpg", "label": "cat", "split": "train"} for row in range(500)}
    items = [{"row": row, "suggested": "dog", "reason": "mislabelled", "confidence": 0.5} for row in images]
    review = Review([Queue("suspects", 1234, items)], images, {}, [], "", "", "", lambda row, _: photos[row].pixels)
    page = as_html(report_of(), review)
    assert len(page.encode()) < 5_000_000
    assert page.count("data:image/webp") == 500
    assert "the first 500 of 1,234" in page


def test_the_closest_calls_come_first_for_each_pair_of_classes_in_turn(cli, reported):
    Path("new").mkdir()
    images, rng = arrows(20, (40, 40), colour=True, seed=7)[0], np.random.default_rng(0)
    for number, blend in enumerate(images // 2 + rng.permutation(images) // 2):
        Image.fromarray(blend).save(f"new/{number}.png")
    rows = {
        row["id"]: row for row in cli.tables("predict", reported / "ready", "--data new --out new.html")["predictions"]
    }
    pairs = [frozenset((rows[name]["predicted"], rows[name]["runner_up"])) for name in asked("new.html")["unsure"]]
    assert len(pairs) == sum(row["review"] for row in rows.values()) > len(set(pairs)) > 1
    assert set(pairs[: len(set(pairs))]) == set(pairs)


def test_the_command_that_reproduces_a_given_policy_names_it(cli, photos):
    cli("augment --try hflip --save policy.json --data", photos)
    assert "--policy policy.json" in cli.json("augment --policy policy.json --data", photos)["run"]["command"]

import csv
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import arrows, write_folder

import cvlesson
from cvlesson.ops.registry import OPTIONS, operations

COMMANDS = ["generate", "show", "show 3", "normalize", "sweep", "augment", "report"]
KINDS_TAKEN = {"generate": (), "report": ("transform",), "show": OPTIONS, "augment": OPTIONS}
KINDS_TAKEN |= dict.fromkeys(("normalize", "sweep"), ("step", "probe"))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_speaks_every_format(cli, command):
    document = cli.json(command)
    assert (document["schema"], document["command"]) == (1, command.split()[0])
    for name, rows in document["tables"].items():
        read = list(csv.DictReader(io.StringIO(cli(command, "--format csv --table", name).stdout)))
        columns = {key for row in rows for key in row}
        assert read == [{key: "" if row.get(key) is None else str(row[key]) for key in columns} for row in rows]
    assert cli(command, "--format csv").stdout.count("\n") > 1
    assert "| 400 | 2 |" in cli(command, "--format markdown --table data").stdout
    assert max(map(len, cli(command).stdout.split("\n"))) <= 80


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("show --data nowhere", "nowhere"),
        ("show 400", "from 0 to 399"),
        ("normalize --split 50/50", "not three sizes"),
        ("normalize --split 0.5/0.3/0.3", "adds up to 1.1"),
        ("normalize --count 100 --split 160/80/160", "needs 400 images"),
        ("normalize --count 2", "empty"),
        ("generate --count 99999999999", "1 to 5,000,000"),
        ("augment --slices 5", "5 slices of 40"),
        ("augment --train-size 0", "at least 1"),
        ("normalize --repr nrom", "did you mean norm?"),
        ("normalize --probe neerest", "did you mean nearest?"),
        ("augment --try hflipp", "did you mean hflip?"),
        ("normalize --repr pca:4,blur --probe nearest", "blur needs images"),
        ("normalize --repr hog --probe conv", "conv needs images"),
        ("normalize --repr resize:4096 --count 100000", "over the limit"),
        ("normalize --probe nearest:200", "160 training images"),
        ("normalize --repeats 0", "--repeats"),
        ("normalize --jobs 0", "--jobs"),
        ("normalize --table acuracy", "did you mean accuracy?"),
        ("normalize --out x.npz", "one representation"),
        ("normalize --repr raw --out x.npz --min-score 0.5", "scores nothing"),
        ("normalize --repr pca --out folder", "flattens"),
        ("normalize --label-regex x", "needs --data"),
        ("report --data nowhere --fail-on break", "cannot fail"),
        ("sweep --min-score 0", "cannot fail"),
        ("sweep --min-score 90", "0 to 1"),
        ("sweep --fail-on leek", "did you mean leak?"),
        ("sweep --fail-on break", "cannot fail"),
        ("sweep --fail-on leak --group-by none", "cannot fail"),
        ("sweep --against nothing.json", "nothing.json"),
        ("sweep --recipe nothing.npz", "nothing.npz"),
        ("report --out " + "x" * 300 + ".md", "cannot write"),
        ("report --out report.pdf", ".html"),
        ("report --out no/where.html", "does not exist"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_nothing(cli, command, cause):
    assert cause in cli.refusal(command)
    assert not list(Path().iterdir())


def test_threshold_refuses_ten_classes(cli, digits):
    assert "needs 2 classes, not 10" in cli.refusal("normalize --probe threshold --data", digits)


def test_the_api_gives_what_the_command_gives(cli, photos):
    data = cvlesson.load(photos, seed=3)
    options = ("--seed 3 --data", photos)
    assert cvlesson.compare(data, ["raw", "resize:20,hog"]).tables == cli.tables(
        "normalize --repr raw --repr resize:20,hog", *options
    )
    assert cvlesson.augment(data, "jitter", probe="kernel").tables == cli.tables(
        "augment --try jitter --probe kernel", *options
    )


def test_the_search_finds_the_step_that_the_data_needs(cli):
    images, labels = arrows(40)
    rng = np.random.default_rng(0)
    lit = images * np.exp(rng.uniform(-3, 3, (120, 1, 1, 1))) + rng.uniform(0, 9000, (120, 1, 1, 1))
    np.savez("lit.npz", images=lit.astype(np.float32), labels=labels)
    tables = cli.tables("sweep --probe nearest --data lit.npz")
    stages = [row["stage"] for row in tables["candidates"]]
    assert max(map(stages.count, stages)) <= 9
    assert sum(row["chosen"] for row in tables["candidates"]) == 1
    assert tables["gain"][0]["verdict"] == "helps"


def test_the_search_sees_both_shape_and_brightness(cli):
    images, labels = arrows(70)
    rng = np.random.default_rng(0)
    lit = rng.random(len(labels)) < 0.5
    moved = np.array([np.roll(image, rng.integers(-3, 4, 2), (0, 1)) for image in images // 2])
    np.savez(
        "lit.npz", images=moved + np.uint8(110) * lit[:, None, None, None], labels=np.char.add(labels, lit.astype(str))
    )
    assert cli.tables("sweep --data lit.npz --group-by none")["result"][0]["test"] > 0.9


def test_the_search_keeps_raw_when_nothing_can_be_told_apart(cli):
    labels = np.arange(90) % 2
    images = np.random.default_rng(0).normal(60, 9, (90, 8, 8))
    images[labels == 1, 2:6, 3:5] += 120
    np.savez("easy.npz", images=images.astype(np.uint8), labels=labels)
    assert cli.tables("sweep --data easy.npz")["result"][0]["repr"] == "raw"


def test_the_overview_describes_the_originals(cli, photos):
    tables = cli.tables("show --data", photos)
    assert tables["sizes"] == [{"width": 90, "height": 70, "depth": "8-bit", "images": 90}]
    assert [row["train"] for row in tables["classes"]] == [18, 18, 18]
    train = np.array([Image.open(photos / name) for name in cvlesson.load(photos).ids("train")]) / 255
    assert [row["mean"] for row in tables["channels"]] == pytest.approx(train.mean(axis=(0, 1, 2)))
    assert [row["std"] for row in tables["channels"]] == pytest.approx(train.std(axis=(0, 1, 2)))
    assert "letterbox:32x25" in cli("normalize --repr raw --data", photos).stdout


def test_identical_images_with_different_labels_are_listed(cli):
    images, labels = arrows(10)
    images[25] = images[2]
    np.savez("twins.npz", images=images, labels=labels)
    assert cli.tables("show --data twins.npz")["conflicts"] == [{"ids": "2, 25", "classes": "down, up"}]


def test_show_draws_each_step_and_rebuilds_from_components(cli):
    answer = cvlesson.show(cvlesson.load_lesson(), 0, "blur:3,pca:144", "rot180")
    galleries = [block for section in answer.report.sections for block in section.blocks if hasattr(block, "strips")]
    drawn = {each.label: each.pixels.astype(int) for block in galleries for _, strip in block.strips for each in strip}
    assert np.abs(drawn["blur:3"] - drawn["pca:144"]).max() <= 1
    assert np.array_equal(drawn["after rot180"], drawn["before"][::-1, ::-1])
    cli("show 0 --repr blur:3,whiten:144 --try rot180 --out steps.png")
    assert Image.open("steps.png").width > 3 * 120


def test_show_draws_unlabelled_images_and_single_files(cli, photos):
    folder = next(photos.iterdir())
    cli("sweep --repr resize:20,blur:3,pca:5 --save r.npz --data", photos)
    assert "rebuilt" in cli("show 3 --recipe r.npz --data", folder).stdout
    (row,) = cli.tables("show 0 --repr otsu --try rotate --data", next(folder.iterdir()))["image"]
    assert (row["label"], row["part"]) == (None, None)
    assert "no labels" in cli.refusal("show --data", folder)


@pytest.mark.parametrize("tried", ["hflip", "rot90", "none", "jitter+rot90:relabel"])
def test_the_lessons_report_takes_any_transforms(cli, tried):
    assert [row["setup"] for row in cli.tables("report --try", tried)["benefit"]] == [tried]


def test_a_report_augments_with_its_recipe(cli, digits):
    cli("sweep --repr pca:9 --probe nearest --save r.npz --data", digits)
    found = cli.json("report --recipe r.npz --try hflip --data", digits)
    assert [(row["repr"], row["probe"]) for row in found["tables"]["result"]] == [("pca:9", "nearest")] * 2
    assert "--recipe r.npz" in found["next"][0]


def test_the_next_commands_spare_the_folder_that_holds_the_recipe_and_end_with_predict(cli, photos):
    cli("report --try hflip --save ready --data", photos)
    before = Path("ready/recipe.npz").read_bytes()
    page, predict = cli.json("report --try hflip --recipe ready/recipe.npz --data", photos)["next"]
    cli(page.removeprefix("cvlesson"))
    assert cli.tables(predict.removeprefix("cvlesson"))["predictions"]
    assert Path("report.html").exists() and Path("ready/recipe.npz").read_bytes() == before


def test_numpy_integers_do_as_seeds(digits):
    assert np.array_equal(*(cvlesson.load(digits, seed=seed).ids("test") for seed in (5, np.int64(5))))
    images, labels = cvlesson.load_lesson(seed=np.int64(5), count=np.int32(400)).part("train")
    assert np.array_equal(images, cvlesson.load_lesson(seed=5).part("train")[0])
    policy = cvlesson.load_policy(Path(__file__).parents[1] / "fixtures/policy-1.json")
    assert np.array_equal(*(policy.apply(images, labels, seed=seed)[0] for seed in (5, np.int64(5))))


NAMES = ["<b>", "[red]", "a|b", "=1+1", "$x_$", "a:dog:b", "\x1b[2J"]


def test_class_names_stay_text_in_every_format(cli):
    images = arrows(14)[0]
    write_folder(Path("odd"), images, np.resize(NAMES, len(images)))
    text, markdown, table = (cli("show --data odd --format", form).stdout for form in ("table", "markdown", "csv"))
    assert all(name in text for name in NAMES[:-1])
    assert "\x1b" not in text + markdown + table
    assert all(name in markdown for name in ("&lt;b>", r"\[red\]", r"a\|b"))
    assert "'=1+1" in table
    assert sorted(row["class"] for row in cli.tables("show --data odd")["classes"]) == sorted(NAMES)
    cli("report --data odd --try hflip --out page.html")
    assert "&lt;b&gt;" in Path("page.html").read_text()
    cli("generate --data odd --out copy")
    assert cvlesson.load("copy").classes == cvlesson.load("odd").classes


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_lists_the_operations(cli, command):
    text = cli(command.split()[0], "--help").stdout
    assert f"Example: cvlesson {command.split()[0]}" in text
    for kind in KINDS_TAKEN[command.split()[0]]:
        assert {OPTIONS[kind], *operations(kind)} <= set(re.findall(r"[\w-]+", text))


def test_the_report_ends_with_a_command_that_saves_its_choices(cli, digits):
    document = cli.json("report --seed 4 --try jitter --split 150/50/100 --data", digits)
    (command,) = [command for command in document["next"] if "--save" in command]
    again = cli.json(command.removeprefix("cvlesson "))
    assert again["tables"]["result"] == document["tables"]["result"]
    assert {"split.csv", "recipe.npz", "policy.json", "train.py"} <= {path.name for path in Path("ready").iterdir()}


def test_every_public_name_is_a_function_or_a_class_whatever_was_imported_first():
    script = "import cvlesson.reporting.checks, cvlesson as c; assert all(callable(getattr(c, n)) for n in c.__all__)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_mistyped_table_is_refused_before_any_image_is_read(cli):
    assert "did you mean classes?" in cli.refusal("show --data nowhere --table clases")
    assert "one-source" in cli.refusal("show --data nowhere --table one-source")  # a check that has no table


def test_with_no_command_it_says_where_to_start(cli):
    assert "cvlesson show 0" in cli().stdout

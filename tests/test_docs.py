"""The commands and code in the docs run as they are written."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from answers import gate
from PIL import Image
from samples import arrows, write_folder

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    return re.findall(
        rf"^```({'|'.join(languages)})\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def write_what_the_examples_read():
    """Labelled photos, new ones, and the two files that the review pages give."""
    write_folder(Path("photos"), *arrows(14, size=(10, 12)))
    Path("new").mkdir()
    for number, image in enumerate(arrows(1, size=(10, 12), seed=1)[0], 1):
        Image.fromarray(image.squeeze()).save(f"new/{number}.jpg")
    files = sorted(Path("photos").glob("*/*"))
    Path("decisions.csv").write_text(f"path,split,reviewed\n{files[0]},unused,yes\n")
    Path("labelled.csv").write_text("path,label\n" + "".join(f"{file},{file.parent.name}\n" for file in files))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda page: page.name)
def test_examples_run(cli, page):
    write_what_the_examples_read()
    scope = {}
    for language, text in blocks(page, "sh", "python"):
        if language == "python":
            exec(text, scope)
            continue
        for line in re.findall("^[^#\n].*", text, re.MULTILINE):
            assert line.startswith("cvlesson ")
            assert cli(re.split(" [#>] ", line)[0].removeprefix("cvlesson ")).stdout or "--export" in line


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_the_ci_script_passes_good_data_and_fails_leaked_data(cli):
    ((_, script),) = blocks(ROOT / "docs/ci.md", "bash")
    images, labels = arrows(40, size=(12, 12))
    parts = np.resize(["train", "train", "validation", "test"], len(labels))
    np.savez("good.npz", images=images, labels=labels, parts=parts)
    images[3::8] = images[::8]
    np.savez("leaked.npz", images=images, labels=labels, parts=parts)

    def run(data):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return subprocess.run(
            ["bash", "-c", script, "ci", data], capture_output=True, text=True, env=os.environ | {"PATH": path}
        )

    assert run("good.npz").returncode == 0
    Path("result.json").rename("baseline.json")
    failed = run("leaked.npz")
    assert failed.returncode == 1
    result = json.loads(Path("result.json").read_text(encoding="utf-8"))
    assert (gate(result, "leak")["passed"], result["tables"]["groups"][0]["leaked_test"]) == (False, 15)
    assert "--fail-on leak" in failed.stderr
    assert "--fail-on leak" in Path("summary.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_are_named_exist(page):
    named = re.findall(r"`((?:\w+/)+\w+\.py)`", page.read_text(encoding="utf-8"))
    assert [name for name in named if not any((top / name).exists() for top in (ROOT, ROOT / "cvlesson"))] == []

"""The lesson's wording. To renew the snapshots: RENEW_SNAPSHOTS=1 pytest tests/lesson/test_wording.py"""

import os
from pathlib import Path

import pytest

SNAPSHOTS = {
    "chapters": ["report", "generate", "show"],
    "close_ups": [
        "show 0 --probe threshold",
        "show 0 --probe threshold:250 --repr raw",
        "show 0 --probe mean --repr norm",
        "show 399 --probe linear --repr pca:8",
        "show 0 --try rot90 --try hflip",
    ],
    "other_questions": [
        "normalize --repr norm --repr raw",
        "normalize --probe threshold:130",
        "normalize --repr norm",
        "normalize --repr raw --repr pool:2/3 --probe nearest:1/3",
        "normalize --repeats 40",
        "sweep --repr pca:4/8 --probe nearest",
        "augment --try none",
        "augment --try rotate:80 --slices 1",
        "augment --repr norm --probe threshold",
    ],
    "experiments": [
        "augment --experiment leak",
        "augment --experiment size --repeats 4",
        "augment --experiment size --repeats 2 --try rot90",
    ],
}


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_the_wording_is_that_of_its_snapshot(cli, name):
    printed = "\n".join(f"$ cvlesson {command}\n{cli(command).stdout}" for command in SNAPSHOTS[name])
    printed = "".join(f"{line.rstrip()}\n" for line in printed.splitlines())
    path = Path(__file__).parent / "snapshots" / f"{name}.txt"
    if os.environ.get("RENEW_SNAPSHOTS"):
        path.write_text(printed, encoding="utf-8")
    assert printed == path.read_text(encoding="utf-8")

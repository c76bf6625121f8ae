"""`cvlesson.load` takes files' paths in place of images."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scenes import clouds, shelve, write_rows

import cvlesson

SPLITS = ("train", "validation", "test")
LABELS, GROUPS = ["fir", "oak"] * 10, [row // 2 for row in range(20)]


@pytest.fixture
def paths(cli):
    return shelve("trees", clouds(20, side=80))


def ids(data):
    return [data.ids(split).tolist() for split in SPLITS]


def column(values):
    return pd.Series(values, index=range(len(values), 0, -1))


@pytest.mark.parametrize(
    ("form", "others"),
    [(list, list), (np.array, np.array), (column, column), (lambda paths: tuple(map(Path, paths)), pd.Categorical)],
)
def test_paths_give_what_a_manifest_of_them_does(paths, form, others):
    rows = zip(paths, LABELS, GROUPS, strict=True)
    write_rows("list.csv", [{"path": path, "label": label, "group": group} for path, label, group in rows])
    data, listed = cvlesson.load(form(paths), others(LABELS), groups=others(GROUPS)), cvlesson.load("list.csv")
    assert data.classes == listed.classes
    assert [list(map(Path, part)) for part in ids(data)] == [list(map(Path, part)) for part in ids(listed)]
    assert all(map(np.array_equal, data.part("train"), listed.part("train")))


def test_ids_are_the_paths_as_given_and_outlive_a_change_of_folder(paths, monkeypatch):
    given = [f"./{path}" for path in paths]
    data = cvlesson.load(given, LABELS, group_by="none")
    monkeypatch.chdir("trees")
    assert set().union(*ids(data)) == set(given) and data.part("train")[0].size


def test_unreadable_files_are_named_at_once_or_skipped(paths):
    Path(paths[0]).unlink()
    Path(paths[1]).write_bytes(b"")
    with pytest.raises(cvlesson.InputError) as caught:
        cvlesson.load(paths, LABELS)
    assert paths[0] in caught.value.cause and paths[1] in caught.value.cause
    assert set().union(*ids(cvlesson.load(paths, LABELS, groups=GROUPS, skip_unreadable=True))) == set(paths[2:])


@pytest.mark.parametrize("missing", [None, np.nan, "", pd.NA])
@pytest.mark.parametrize("form", [list, column])
def test_a_row_with_no_label_is_left_out_and_one_with_no_path_refused(paths, form, missing):
    data = cvlesson.load(form(paths), form([missing, *LABELS[1:]]), group_by="none")
    assert data.classes == ("fir", "oak") and set().union(*ids(data)) == set(paths[1:])
    with pytest.raises(cvlesson.InputError, match="row 0"):
        cvlesson.load(form([missing, *paths[1:]]), LABELS)

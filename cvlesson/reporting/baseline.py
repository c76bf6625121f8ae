"""What a JSON result records of its score, and how `--against` compares a later run with it."""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cvlesson.data.image_set import ImageSet
from cvlesson.evaluation import stats
from cvlesson.evaluation.dataset import Dataset
from cvlesson.evaluation.outcome import Outcome
from cvlesson.render.blocks import SCHEMA
from cvlesson.utils.arrays import TEST, Array
from cvlesson.utils.errors import InputError, Note, a_few

_STORE_ANEW = "store a new baseline of this data with --format json"


class Baseline(NamedTuple):
    name: str
    run: dict[str, Any]
    classes: list[str] | int  # a result of 0.1.0 may hold only their count
    score: float  # without leaked images
    noise: float | None  # half of its interval
    compared: tuple[float, float] | None  # the score and noise without rare classes too, where that differs
    test_rows: str | None  # their fingerprint
    hits: Array | None

    def check_same_task(self, dataset: Dataset) -> None:
        classes = dataset.images.classes
        if (self.run.get("data") == "lesson") != (dataset.generate is not None):
            raise InputError(f"{self.name} is a result for {self.run.get('data')}, which is other data", _STORE_ANEW)
        if isinstance(self.classes, int):
            if self.classes != len(classes):
                raise InputError(f"{self.name} is a result for {self.classes} classes, not {len(classes)}", _STORE_ANEW)
        elif changed := sorted(set(self.classes) ^ set(classes)):
            raise InputError(f"{self.name} is a result for other classes: only one has {a_few(changed)}", _STORE_ANEW)
        if (metric := self.run["metric"]) != dataset.metric:
            raise InputError(f"{self.name} holds {metric} scores, not {dataset.metric}", f"pass --metric {metric}")

    def changes(self, run: Mapping[str, Any]) -> list[Note]:
        """What else may have moved the score."""
        texts = []
        if self.run.get("fingerprint") != run["fingerprint"]:
            texts.append(f"The images or labels have changed since {self.name}, or it is from another release.")
        if self.run.get("model") != run["model"]:
            before, now = ((each.get("model") or {}).get("name", "none") for each in (self.run, run))
            texts.append(f"{self.name} was made with another model ({before}, now {now}), so the split may differ.")
        return [Note("warning", "baseline", text) for text in texts]

    def gate(self, dataset: Dataset, headline: Sequence[Outcome]) -> GateResult:
        """Judged with the rare classes, which may collapse, and without, since their noise hides a fall in the rest."""
        first = headline[0]
        same_rows = len(headline) == 1 and self.test_rows == _test_fingerprint(dataset)
        if same_rows and self.hits is not None and 0 <= len(self.hits) - len(first.hits) < 8:  # packed in bytes
            before = first._replace(predicted=np.where(self.hits[: len(first.hits)], first.targets.truth, -1))
            common = _paired(first.comparable, before.comparable)
            every = _paired(first.clean or first, before.clean or before)
        else:
            common = _unpaired([each.comparable for each in headline], *(self.compared or (self.score, self.noise)))
            every = _unpaired([each.clean or each for each in headline], self.score, self.noise)
        fell, score, earlier, noise = max(common, every, key=lambda change: change[0])
        moved = f"fell by {earlier - score:.4f}," if fell else "went"
        detail = f"the test score {moved} from {earlier:.4f} in {self.name} to {score:.4f}; noise explains {noise:.4f}"
        if not fell and earlier - noise <= first.comparable.targets.chance and not stats.beats_chance(headline):
            hint = "use more test images, or store a baseline that beats chance"
            return GateResult("against", None, score, earlier - noise, f"a score at chance would pass: {detail}", hint)
        detail += "" if same_rows or len(headline) > 1 else ", on other test images than then"
        return GateResult("against", not fell, score, earlier - noise, detail)


Change = tuple[bool, float, float, float]  # whether the score fell, the score, the earlier one, and the noise


def _paired(now: Outcome, before: Outcome) -> Change:
    found = stats.paired(now.hits, before.hits, before.targets)
    return stats.verdicts([found]) == ["hurts"], now.score, before.score, found.high - found.delta


def _unpaired(now: Sequence[Outcome], earlier: float, earlier_noise: float | None) -> Change:
    """On other test images, the two intervals are combined."""
    score, noise = stats.estimate(now).value, _noise(now)
    noise = math.hypot(noise, noise if earlier_noise is None else earlier_noise)
    return earlier - score > noise, score, earlier, noise


def read_baseline(path: Path, command: str) -> Baseline:
    hint = "write one with normalize, sweep, augment or report, and --format json"
    try:
        stored = json.loads(path.read_bytes())
        if stored["schema"] != SCHEMA:
            raise InputError(f"{path} has schema {stored['schema']}, and this cvlesson reads {SCHEMA}", "upgrade")
        return _baseline(path.name, stored, command)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", hint) from None
    except InputError:
        raise
    except LookupError, ValueError, TypeError, AttributeError, RecursionError:
        raise InputError(f"{path} is not a JSON result with a test score", hint) from None


def _baseline(name: str, stored: dict[str, Any], command: str) -> Baseline:
    run, tables = {"metric": stored["run"]["metric"], **stored["run"]}, stored["tables"]
    names = run.get("classes") or [row["class"] for row in tables.get("classes", ())]
    classes = list(map(str, names)) or int(tables["data"][0]["classes"])
    score, clean, noise = _score_in(tables, command)
    record = run.get("score", {})
    # A report holds several studies, and its record is of one of them.
    if record.get("value") != score and stored.get("command") != command:
        record = {}
    if not 0 <= (clean := float(record.get("clean", clean))) <= 1:
        raise ValueError
    noise = float(record["noise"]) if "noise" in record else noise
    compared = (float(record["compared"][0]), float(record["compared"][1])) if "compared" in record else None
    hits = None
    if "hits" in record and (record["value"] == score or "clean" in record):
        hits = np.unpackbits(np.frombuffer(base64.b64decode(record["hits"]), np.uint8)).astype(bool)
    return Baseline(name, run, classes, clean, noise, compared, record.get("test_rows"), hits)


def _score_in(tables: dict[str, Any], command: str) -> tuple[float, float, float | None]:
    """Of this command's own study where there is one: the score, that without leaked images, and half its interval."""
    if "accuracy" in tables and (command == "normalize" or "result" not in tables):
        scores = [
            (row.get(f"{name}_clean") or cell, cell)
            for row in tables["accuracy"]
            for name, cell in row.items()
            if isinstance(cell, float) and name != "chosen_threshold" and not name.endswith("_clean")
        ]
        return max(scores)[1], max(scores)[0], None
    row = next((row for row in tables["result"] if row.get("study") == command), tables["result"][0])
    clean = row["test"] if row.get("test_clean") is None else row["test_clean"]
    return row["test"], clean, (row["high"] - row["low"]) / 2 if "low" in row else None


def score_record(dataset: Dataset, headline: Sequence[Outcome]) -> dict[str, Any]:
    """What `--against` needs of this run later, to pair it with another row by row."""
    clean, judged = [each.clean or each for each in headline], [each.comparable for each in headline]
    record: dict[str, Any] = stats.estimate(headline)._asdict() | {"noise": _noise(clean)}
    record |= {"clean": stats.estimate(clean).value, "compared": [stats.estimate(judged).value, _noise(judged)]}
    if len(headline) == 1:
        hits = base64.b64encode(np.packbits(headline[0].hits).tobytes()).decode()
        record |= {"test_rows": _test_fingerprint(dataset), "hits": hits}
    return record


def fingerprint(images: ImageSet) -> str:
    """Of the images' content and labels."""
    return _hashed(_content(images), images.labels)


def _test_fingerprint(dataset: Dataset) -> str:
    """Of ids and labels; for rows known only by their number, of their content too."""
    test = dataset.images.take(dataset.split.parts == TEST)
    ids = np.frombuffer(json.dumps(test.ids.tolist()).encode(), np.uint8)
    return _hashed(ids, test.labels, *([] if test.ids.dtype.kind == "U" else [_content(test)]))


def _content(images: ImageSet) -> Array:
    return images.digests if images.default_size else images.pixels()


def _hashed(*arrays: Array) -> str:
    digest = sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def _noise(headline: Sequence[Outcome]) -> float:
    """Half of the score's interval. Two or three repeats give a very wide one, yet know no less than one alone."""
    return min((high - low) / 2 for _, low, high in (stats.estimate(headline), stats.estimate(headline[:1])))


class GateResult(NamedTuple):
    gate: str
    passed: bool | None  # None where nothing could be judged; `detail` then says why, and `hint` the way out
    value: float | None
    limit: float | None
    detail: str
    hint: str = ""

    @property
    def option(self) -> str:
        return f"--{self.gate}" if self.gate in ("min-score", "against") else f"--fail-on {self.gate}"

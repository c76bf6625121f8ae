import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from cvlesson.utils.version import THREAD_VARIABLES

os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))  # as the command does, before NumPy starts
os.environ["CVLESSON_MODEL"] = "none"
CACHE = tempfile.TemporaryDirectory()
os.environ["CVLESSON_CACHE"] = CACHE.name
os.environ["HF_HUB_ETAG_TIMEOUT"] = "300"  # a wait of years, as some mirrors ask for, overflows in timm's download
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
for name in ("COLUMNS", "FORCE_COLOR", "NO_COLOR", "GITHUB_ACTIONS"):
    os.environ.pop(name, None)

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402
from typer.testing import CliRunner  # noqa: E402

from cvlesson.cli.app import build  # noqa: E402
from cvlesson.ops.registry import OPTIONS, operations  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--renew-snapshots", action="store_true", help="store the present wording as the expected one")


class Command:
    """Runs cvlesson in this process, or with `process` as a user would. Text is split as a shell would split it."""

    def __call__(self, *words, status=0):
        arguments = self.arguments(words)
        result = CliRunner().invoke(build(), arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *words, status=0):
        return json.loads(self(*words, "--format json", status=status).stdout)

    def tables(self, *words):
        return self.json(*words)["tables"]

    def refusal(self, *words):
        result = self(*words, status=2)
        assert result.stdout == ""
        assert result.stderr.startswith("error:")
        assert "\nhint:" in result.stderr
        return result.stderr

    def line(self, *words):
        return [sys.executable, "-m", "cvlesson", *self.arguments(words)]

    def process(self, *words, env=None, **options):
        return subprocess.run(self.line(*words), capture_output=True, env=os.environ | (env or {}), **options)

    @staticmethod
    def arguments(words):
        return [piece for word in words for piece in (shlex.split(word) if isinstance(word, str) else [str(word)])]


@pytest.fixture(scope="session")
def command():
    """For fixtures that outlive a test's own folder."""
    return Command()


@pytest.fixture(autouse=True)
def _built_in_operations_only():
    """Tests and examples register operations of their own."""
    yield
    for kind in OPTIONS:
        for name in [name for name, operation in operations(kind).items() if not operation.is_built_in]:
            del operations(kind)[name]


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()


@pytest.fixture
def snapshot(request):
    """Compares a text with the one that is stored beside its test."""

    def compare(name, text):
        path = Path(request.path.parent, "snapshots", f"{name}.txt")
        if request.config.getoption("--renew-snapshots"):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8"), "if that is meant: pytest -k snapshot --renew-snapshots"

    return compare


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A folder per class of colour photos, too large to stay as they are."""
    from samples import arrows, write_folder

    return write_folder(tmp_path_factory.mktemp("data") / "photos", *arrows(30, size=(70, 90), colour=True))


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """Part of scikit-learn's 8×8 digits, as an NPZ file."""
    import numpy as np
    from sklearn.datasets import load_digits

    found, path = load_digits(), tmp_path_factory.mktemp("data") / "digits.npz"
    np.savez(path, images=(found.images[:500] * 15).astype(np.uint8), labels=found.target[:500])
    return path

"""Timing of calls and of processes, and the rows that the benchmarks print."""

import json
import os
import subprocess
import sys
import time
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str

    @property
    def tables(self):
        return json.loads(self.output)["tables"]


def call(work, runs=3):
    """The least time of several calls, and the last one's result."""
    times = []
    for _ in range(runs):
        result = None  # freed first, so that every call allocates alike
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


# A child's peak memory starts at its parent's, so a small launcher stands between this process and the one measured.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1000, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def processes(*lines, runs=3):
    """For each (words, environment), its quickest run. The lines take turns, so that they meet the same noise."""

    def once(words, environment):
        line = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, words)]
        done = subprocess.run(line, capture_output=True, text=True, env=os.environ | environment)
        if done.returncode:
            raise SystemExit(f"{words} failed:\n{done.stderr}")
        return Run(*map(float, done.stderr.split()[-2:]), done.stdout)

    return [min(found) for found in zip(*([once(*line) for line in lines] for _ in range(runs)), strict=True)]


def cvlesson(text, *words):
    return ["-m", "cvlesson", *text.split(), *words], {}


def heading(title, *columns):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def seconds(value):
    return f"{value:.3g} s" if value >= 0.1 else f"{value * 1000:.3g} ms"


def ratio(value, target=0.0):
    return f"{value:.1f}×" if value >= target else f"**{value:.2f}× (misses {target:g}×)**"


def agree(what, holds):
    if not holds:
        raise SystemExit(f"the answers differ: {what}")

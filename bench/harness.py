"""Runs each contender in a process of its own, so that first calls and memory are its alone."""

import importlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

PEERS = Path(__file__).parent / "peers"
_PROCESS = Path("/proc/self")
_SECONDS, _FEWEST_RUNS, _MOST_RUNS = 4, 2, 30


@dataclass
class Report:
    first: float  # Seconds for the first call, after imports.
    times: list[float]  # Seconds for each later call.
    answer: np.ndarray
    peaks: list[int] | None = None  # Resident bytes added by the first call, and by a later one.

    @property
    def time(self):
        return float(np.median(self.times))


def interleave(functions, *arguments, rounds=3):
    """Run each function in turn, several times, so that a busy spell slows them all alike."""
    runs = [[run(function, *arguments) for function in functions] for _ in range(rounds)]
    return [
        replace(
            reports[0],
            first=float(np.median([report.first for report in reports])),
            times=[seconds for report in reports for seconds in report.times],
        )
        for reports in zip(*runs, strict=True)
    ]


def _memory(field):
    return int(re.search(rf"{field}:\s*(\d+)", (_PROCESS / "status").read_text())[1]) * 1024


@contextmanager
def peak_memory():
    """Gives a list that ends up with the most resident bytes that the block added, on Linux."""
    peak = []
    if _PROCESS.exists():
        (_PROCESS / "clear_refs").write_text("5")  # Resets the high-water mark.
        before = _memory("VmRSS")
    yield peak
    if _PROCESS.exists():
        peak.append(_memory("VmHWM") - before)


def measure(call, runs=None):
    """Time a first call and some later ones. With `runs`, keep each later call's answer."""
    times, answers, peaks = [], [], []
    while len(times) <= (runs or _FEWEST_RUNS) or (
        not runs and sum(times[1:]) < _SECONDS and len(times) <= _MOST_RUNS
    ):
        with peak_memory() as peak:
            start = time.perf_counter()
            answer = call()
            times.append(time.perf_counter() - start)
        peaks += peak
        answers += [answer] * bool(runs)
    peaks = [peaks[0], max(peaks[1:])] if peaks else None
    return Report(times[0], times[1:], np.asarray(answers[1:] if runs else answer), peaks)


def run_script(command, *arguments):
    """Run a program that takes the name of its report file last."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.json"
        done = subprocess.run(
            [*map(str, (*command, *arguments, path))], capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
        report = json.loads(path.read_text())
    return Report(**report | {"answer": np.array(report["answer"])})


def run(function, *arguments):
    """Call `function(*arguments)`, which returns a `Report`, in a new process."""
    target = f"{function.__module__}:{function.__name__}"
    return run_script([sys.executable, "-m", "bench.harness"], target, json.dumps(arguments))


@contextmanager
def one_core():
    """Keep this process and its children on one core, where the system allows that."""
    if not hasattr(os, "sched_setaffinity"):
        print("  This system cannot pin processes, so all cores are used.")
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def has_module(name):
    return importlib.util.find_spec(name) is not None


def has_r(*packages):
    loads = "; ".join(f"library({name})" for name in (*packages, "jsonlite"))
    found = shutil.which("Rscript")
    return (
        bool(found)
        and not subprocess.run([found, "-e", loads], capture_output=True, check=False).returncode
    )


class Table:
    """Prints results as they come, and remembers what went wrong."""

    def __init__(self):
        self.failures = []

    def heading(self, title):
        print(f"\n{title}\n  {'':<26}{'first call':>12}{'later calls':>13}{'peak MB':>13}")

    def row(self, name, report, remark=""):
        peak = " / ".join(f"{peak / 1e6:.0f}" for peak in report.peaks or ())
        print(
            f"  {name:<26}{report.first:>10.3f} s{report.time:>11.4f} s{peak:>13}  {remark}",
            flush=True,
        )

    def missing(self, name, remedy):
        print(f"  {name:<26}not installed: {remedy}")

    def agreement(self, name, gap, limit, unit):
        """The remark for a row, recording a failure if the answers differ."""
        if not gap <= limit:
            self.failures.append(f"{name} differs by {gap:.2g} {unit}")
        return f"{'agrees' if gap <= limit else 'DIFFERS'} ({gap:.1e} {unit})"

    def target(self, name, ratio, goal):
        verdict = "met" if ratio >= goal else "MISSED"
        print(f"  -> {name}: {ratio:.2f}x (target {goal}x, {verdict})")


if __name__ == "__main__":
    target, arguments, path = sys.argv[1:]
    module, name = target.split(":")
    report = getattr(importlib.import_module(module), name)(*json.loads(arguments))
    Path(path).write_text(json.dumps(vars(report) | {"answer": report.answer.tolist()}))

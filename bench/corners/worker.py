"""Times some jobs of one Python contender, and prints a line of JSON as each starts and ends."""

import importlib
import json
import sys
import time
import warnings

import matplotlib
import numpy as np

from bench.corners.data import Data
from bench.harness import peak_memory

SECONDS, MOST_RUNS = 1.0, 10


def measure(job, data, ours):
    """A peer has nothing to compile, so a slow first call stands for its later ones."""
    times, begun = [], time.perf_counter()
    while len(times) < 1 + ours or (
        len(times) < MOST_RUNS and sum(times[ours:]) < SECONDS and spent(begun) < 5 * SECONDS
    ):
        made = result = None  # Frees the last run's.
        made = job.make and job.make(data)
        with peak_memory() as peak:
            start = time.perf_counter()
            result = job.call(made, data)
            times.append(spent(start))
    answer = np.abs(np.asarray(job.read(result), float))
    return {
        "first": times[0],
        "later": float(np.median(times[1:] or times)),
        "peak": peak[0] if peak else None,
        "answer": None if np.isnan(answer).all() else answer[np.isfinite(answer)].sum(),
    }


def spent(start):
    return time.perf_counter() - start


if __name__ == "__main__":
    module, rows, columns, *names = sys.argv[1:]
    matplotlib.use("Agg")
    warnings.simplefilter("ignore")
    jobs = importlib.import_module(f"bench.corners.{module}").JOBS
    data = Data(int(rows), int(columns))
    for name in (name for name in names if name in jobs):
        print(json.dumps({"start": name}), flush=True)
        print(json.dumps({"name": name} | measure(jobs[name], data, module == "ours")), flush=True)

"""The colon posterior from PyMC and nutpie. Arguments: data file, draws file.

This runs in an environment of its own, so it imports nothing from the rest of the benchmark.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

RUNS = 5


def build(colon):
    x = np.column_stack([colon.rx == 1, colon.rx == 2, colon[["sex", "age", "nodes", "adhere"]]])
    centre = x.mean(axis=0)
    log_time, event, arm = np.log(colon.time.values), colon.status.values, colon.rx.values
    with pm.Model() as model:
        level = pm.StudentT("level", nu=3, mu=7.6, sigma=2.5)
        b, steps = pm.Normal("b", 0, 2.5, shape=6), pm.Normal("steps", 0, 2.5, shape=2)
        log_shape = pm.Normal("log_shape", 0, 0.5, shape=3)
        eta, simplexes = level + pt.dot(x - centre, b), []
        for index, (name, size) in enumerate([("differ", 2), ("extent", 3)]):
            simplexes.append(pm.Dirichlet(name, np.ones(size)))
            reached = (colon[name].values[:, None] > np.arange(size)).astype(float)
            eta += steps[index] * size * pt.dot(reached, simplexes[-1])
        log_scale = eta - pt.gammaln(1 + pt.exp(-log_shape))[arm]
        z = pt.exp(log_shape)[arm] * (log_time - log_scale)
        pm.Potential("likelihood", pt.sum(event * (log_shape[arm] + z - log_time) - pt.exp(z)))
        intercept = (level - pt.dot(centre, b))[None]
        terms = [intercept, b[:5], steps[:1], b[5:], steps[1:], *simplexes, log_shape]
        pm.Deterministic("terms", pt.concatenate(terms))
    return model


def main(data_file, draws_file):
    start = time.perf_counter()
    compiled = nutpie.compile_pymc_model(build(pd.read_csv(data_file)))
    compiling, times, answers = time.perf_counter() - start, [], []
    for seed in range(1, RUNS + 1):
        start = time.perf_counter()
        trace = nutpie.sample(
            compiled,
            chains=4,
            cores=1,
            seed=seed,
            low_rank_modified_mass_matrix=True,
            progress_bar=False,
        )
        times.append(time.perf_counter() - start)
        answers.append(trace.posterior["terms"].values.transpose(2, 0, 1).tolist())
    report = {"first": compiling + times[0], "times": times, "answer": answers}
    Path(draws_file).write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])

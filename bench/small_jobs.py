"""Importing, and small fits with a different number of rows each time."""

import itertools
import subprocess
import sys

import numpy as np

from bench.harness import measure, run
from bench.weibull_fit import table


def import_seconds(module):
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return np.median(
        [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7)]
    )


def small_fits():
    from jaxsurv import Parametric, Weibull, fit

    tables = itertools.cycle([table(rows, 5)[0] for rows in range(500, 1500, 37)])
    return measure(lambda: fit("Surv(time, event) ~ .", next(tables), Parametric(Weibull)).coef)


def main(output):
    output.heading("Small jobs: fits from a formula, 500 to 1,500 rows x 5")
    output.row("jaxsurv", run(small_fits), "targets 1.5 s and 0.010 s")
    ours, jax = import_seconds("jaxsurv"), import_seconds("jax")
    print(f"  import jaxsurv {ours:.2f} s, {ours / jax:.2f} of import jax (target at most 1.3)")

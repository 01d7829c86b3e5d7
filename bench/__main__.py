"""Times jaxsurv beside its peers, and checks that their answers agree."""

import argparse
import platform
import sys

import jax

from bench import (
    bootstrap,
    calibration,
    colon_posterior,
    coverage,
    cox_fit,
    families,
    kaplan_meier,
    many_fits,
    marginal_curves,
    mtlr_linear,
    mtlr_neural,
    scores,
    single_precision,
    small_jobs,
    visits,
    weibull_fit,
)
from bench.harness import Table
from jaxsurv.numerics.threads import cores

WORKLOADS = {
    "fit": lambda output, options: weibull_fit.main(output, options.rows, options.columns),
    "families": lambda output, options: families.main(
        output, options.families, options.sizes, options.columns
    ),
    "bootstrap": lambda output, options: bootstrap.main(output),
    "posterior": lambda output, options: colon_posterior.main(output),
    "marginal": lambda output, options: marginal_curves.main(output, options.draws, options.times),
    "cox": lambda output, options: cox_fit.main(
        output, options.rows, options.columns, options.tick
    ),
    "visits": lambda output, options: visits.partly_conditional(output, options.subjects),
    "reml": lambda output, options: visits.marker_model(output, options.subjects),
    "km": lambda output, options: kaplan_meier.main(output, options.rows, options.tick),
    "scores": lambda output, options: scores.main(output, options.rows),
    "mtlr": lambda output, options: mtlr_linear.main(output, options.rows),
    "neural": lambda output, options: mtlr_neural.speed(output),
    "accuracy": lambda output, options: mtlr_neural.accuracy(output),
    "coverage": lambda output, options: coverage.main(output, options.cohorts),
    "many": lambda output, options: many_fits.main(output, options.fit_rows, options.fit_columns),
    "calibration": lambda output, options: calibration.main(output, options.cohorts),
    "float32": lambda output, options: single_precision.main(output),
    "small": lambda output, options: small_jobs.main(output),
}

parser = argparse.ArgumentParser("python -m bench", description=__doc__)
parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
parser.add_argument("--rows", type=int, default=1_000_000, help="of the large fits")
parser.add_argument("--columns", type=int, default=10, help="of the large fits")
parser.add_argument("--families", nargs="+", choices=families.TRUTHS, help="by default all")
parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 10**6], help="of their fits")
parser.add_argument("--tick", type=float, default=0, help="round times up to it, to make ties")
parser.add_argument("--subjects", type=int, default=20_000, help="with six visits each")
parser.add_argument("--cohorts", type=int, default=1000, help="of coverage and calibration")
parser.add_argument("--fit-rows", type=int, default=500, help="of each of many fits")
parser.add_argument("--fit-columns", type=int, default=5, help="of each of many fits")
parser.add_argument("--draws", type=int, default=1000, help="of the marginal curves")
parser.add_argument("--times", type=int, default=101, help="of the marginal curves")
options, output = parser.parse_args(), Table()

versions = f"Python {platform.python_version()}, JAX {jax.__version__}"
print(f"{versions}, {jax.default_backend()}, {platform.machine()}, {cores()} cores")
for name in options.only:
    WORKLOADS[name](output, options)
if output.failures:
    sys.exit("\nThe answers disagree: " + "; ".join(output.failures))

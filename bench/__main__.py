"""Times jaxsurv beside its peers, and checks that their answers agree."""

import argparse
import platform
import sys

import jax

from bench import colon_posterior, marginal_curves, small_jobs, weibull_fit
from bench.harness import Table
from jaxsurv.numerics.batching import cores

WORKLOADS = {
    "fit": lambda output, options: weibull_fit.main(output, options.rows, options.columns),
    "posterior": lambda output, options: colon_posterior.main(output),
    "marginal": lambda output, options: marginal_curves.main(output, options.draws, options.times),
    "small": lambda output, options: small_jobs.main(output),
}

parser = argparse.ArgumentParser("python -m bench", description=__doc__)
parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
parser.add_argument("--rows", type=int, default=1_000_000, help="of the large fit")
parser.add_argument("--columns", type=int, default=10, help="of the large fit")
parser.add_argument("--draws", type=int, default=1000, help="of the marginal curves")
parser.add_argument("--times", type=int, default=101, help="of the marginal curves")
options, output = parser.parse_args(), Table()

versions = f"Python {platform.python_version()}, JAX {jax.__version__}"
print(f"{versions}, {jax.default_backend()}, {platform.machine()}, {cores()} cores")
for name in options.only:
    WORKLOADS[name](output, options)
if output.failures:
    sys.exit("\nThe answers disagree: " + "; ".join(output.failures))

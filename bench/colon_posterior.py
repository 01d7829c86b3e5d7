"""The colon posterior with a shape for each arm. An answer is runs x terms x chains x draws."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.harness import PEERS, has_r, measure, one_core, run, run_script

FORMULA = "Surv(time, status) ~ rx + sex + age + nodes + mo(differ) + adhere + mo(extent)"
NUTPIE_PYTHON = Path(os.environ.get("NUTPIE_PYTHON", PEERS.parent / ".peers/nutpie/bin/python"))
RUNS, MIXED = 5, 100


def posterior(seed, **options):
    from numpyro.distributions import Normal

    import jaxsurv as js

    return js.sample(
        FORMULA,
        js.datasets.load("colon"),
        js.Parametric(js.Weibull, form="mean"),
        ancillary={"shape": "0 + rx"},
        priors={"coef": Normal(0, 2.5), "shape:coef": Normal(0, 0.5)},
        seed=seed,
        progress=False,
        **options,
    )


def with_jaxsurv():
    from jaxsurv import sample  # noqa: F401  Imports are timed apart, in `cold_start`.

    seeds = itertools.count()
    return measure(lambda: posterior(next(seeds)).draws.to_numpy().T.reshape(-1, 4, 1000), RUNS)


def cold_start():
    """Seconds from starting Python to its exit after printing the summary table."""
    code = "from bench.colon_posterior import posterior; print(posterior(1).summary())"
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    return time.perf_counter() - start


def main(output):
    from arviz_stats.base import array_stats

    import jaxsurv as js

    def show(name, report):
        """Print a row, and return the median rate over the runs that mixed."""
        lowest = np.array([array_stats.ess(draws).min() for draws in report.answer])
        mixed = lowest > MIXED
        if not mixed.any():
            output.row(name, report, "no run mixed")
            return np.nan
        rate = np.median((lowest / report.times)[mixed])
        remark = f"{rate:.0f} ESS/s, {mixed.sum()} of {len(mixed)} runs mixed"
        if report is not ours:
            own, other = ours.answer[0], report.answer[mixed][0]
            error = np.hypot(array_stats.mcse(own), array_stats.mcse(other))
            gap = np.abs((own - other).mean(axis=(1, 2)) / error).max()
            remark += ", " + output.agreement(name, gap, 4.5, "MCSE")
        output.row(name, report, remark)
        return rate

    output.heading("Colon posterior, 4 x 1000 draws with warm-up, one core; lowest bulk ESS")
    with one_core(), tempfile.TemporaryDirectory() as folder:
        colon, path = js.datasets.load("colon"), Path(folder) / "colon.csv"
        colon.apply(lambda c: c.cat.codes if c.dtype == "category" else c).to_csv(path)
        ours = run(with_jaxsurv)
        rate, cold = show("jaxsurv", ours), min(cold_start() for _ in range(2))
        print(f"  {'jaxsurv, start to summary':<26}{cold:>10.3f} s")
        if NUTPIE_PYTHON.exists():
            report = run_script([NUTPIE_PYTHON, PEERS / "colon_nutpie.py"], path)
            output.target("ESS/s against nutpie", rate / show("nutpie, low rank", report), 5)
        else:
            output.missing("nutpie", "`make bench` installs it, or set NUTPIE_PYTHON")
        if has_r("brms", "cmdstanr"):
            report = run_script(["Rscript", PEERS / "colon_brms.R"], path)
            show("brms on CmdStan", report)
            output.target("start to summary against brms's sampling", report.time / cold, 10)
        else:
            output.missing("brms", "needs Rscript with brms, cmdstanr and jsonlite, and CmdStan")

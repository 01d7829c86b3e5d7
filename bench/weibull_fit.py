"""One large Weibull fit with standard errors. An answer is the coefficients and their errors."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from bench.harness import PEERS, has_module, has_r, interleave, measure, run_script


def simulate(rows, columns):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, columns))
    lifetime = 100 * rng.weibull(1.5, rows) * np.exp(x @ np.linspace(-1, 1, columns) / columns**0.5)
    censoring = rng.exponential(300, rows)
    return x, np.minimum(lifetime, censoring), (lifetime <= censoring).astype(int)


def table(rows, columns):
    x, time, event = simulate(rows, columns)
    names = [f"x{j}" for j in range(columns)]
    return pd.DataFrame(x, columns=names, copy=False).assign(time=time, event=event), names


def from_arrays(rows, columns):
    import jaxsurv as js

    x, time, event = simulate(rows, columns)

    def call():
        result = js.maximize(js.Parametric(js.Weibull), x, js.Surv(time, event))
        return result.params["coef"], result.std_error["coef"]

    return measure(call)


def from_formula(rows, columns):
    from jaxsurv import Parametric, Weibull, fit

    data, names = table(rows, columns)

    def call():
        summary = fit("Surv(time, event) ~ .", data, Parametric(Weibull)).summary().loc[names]
        return summary.estimate, summary.std_error

    return measure(call)


def with_survival(rows, columns):
    from survival import regression

    x, time, event = simulate(rows, columns)
    design = np.column_stack([np.ones(rows), x])

    def call():
        data = regression.SurvregData(np.log(time), event, design)
        fit = regression.survreg_fit_raw(data, regression.SurvregDistribution("extreme"))
        return fit.coefficients[1:-1], np.sqrt(np.diag(fit.var))[1:-1]

    return measure(call)


def with_lifelines(rows, columns):
    from lifelines import WeibullAFTFitter

    data, names = table(rows, columns)

    def call():
        fit = WeibullAFTFitter().fit(data, "time", "event")
        return fit.params_["lambda_"][names], fit.standard_errors_["lambda_"][names]

    return measure(call)


def with_surpyval(rows, columns):
    from surpyval import WeibullAFT

    x, time, event = simulate(rows, columns)

    def call():
        fit = WeibullAFT.fit(time, x, c=1 - event)
        return -fit.params[2:], np.asarray(fit.standard_errors())[2:]

    return measure(call)


def with_r(rows, columns):
    x, time, event = simulate(rows, columns)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.bin"
        np.vstack([time, event, x.T]).tofile(path)
        return run_script(["Rscript", PEERS / "weibull_survreg.R"], path, rows)


def main(output, rows, columns):
    output.heading(f"Weibull fit with standard errors, {rows:,} rows x {columns}")
    known = {"survival": with_survival, "lifelines": with_lifelines, "surpyval": with_surpyval}
    installed = {name: function for name, function in known.items() if has_module(name)}
    contenders = [from_arrays, from_formula, *installed.values()]
    arrays, formula, *others = interleave(contenders, rows, columns)
    output.row("jaxsurv, arrays", arrays, f"design matrix {rows * columns * 8 / 1e6:.0f} MB")

    def show(name, report):
        gap = np.abs((report.answer - arrays.answer) / arrays.answer[1]).max()
        output.row(name, report, output.agreement(name, gap, 0.05, "SE"))
        return report

    show("jaxsurv, formula", formula)
    peers = {name: show(name, report) for name, report in zip(installed, others, strict=True)}
    for name in sorted(known.keys() - installed.keys()):
        output.missing(name, f"pip install {name}")
    if has_r("survival"):
        peers["R survival"] = show("R survival", with_r(rows, columns))
    else:
        output.missing("R survival", "needs Rscript with survival and jsonlite")
    if peers:
        name = min(peers, key=lambda name: peers[name].time)
        output.target(f"arrays against {name}", peers[name].time / arrays.time, 10)
        output.target(f"formula against {name}", peers[name].time / formula.time, 5)
        output.target(f"first call against {name}", peers[name].first / arrays.first, 2)

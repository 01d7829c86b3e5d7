"""Every family beside the peers that have it. An answer is the coefficients and their errors."""

import functools
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from bench.comparison import in_r
from bench.harness import Report, has_module, has_r, interleave, measure, run

CUTS = [0.3, 0.6, 1.0, 1.5]
#: The baseline that each family's data come from.
TRUTHS = {
    "Exponential": (1.0,),
    "Weibull": (1.5, 1.0),
    "LogNormal": (0.0, 0.8),
    "LogLogistic": (2.0, 1.0),
    "Gamma": (2.0, 2.0),
    "GeneralizedGamma": (0.0, 0.7, 0.5),
    "Gompertz": (1.0, 0.5),
    "GompertzMakeham": (0.05, 2.5, 0.3),
    "PiecewiseExponential": ([0.5, 1.0, 0.7, 1.2, 2.0], CUTS),
    "RoystonParmar": ([0.0, 1.5, 0.01, -0.01], [0.01, 0.5, 1.0, 5.0]),
}
_ERRORS = {
    "Exponential": "extreme",
    "Weibull": "extreme",
    "LogNormal": "gaussian",
    "LogLogistic": "logistic",
}
_SLOW = 5  # Seconds, above which a peer's first call stands for its later ones too.


def model(name):
    import jaxsurv as js

    return js.Parametric(getattr(js, name), cuts=CUTS if "Piecewise" in name else None)


def simulate(name, rows, columns):
    """Columns of times, events and covariates."""
    import jaxsurv as js

    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, columns))
    effect = js.Proportional if model(name).form == "ph" else js.Accelerated
    law = effect(getattr(js, name)(*TRUTHS[name]), x @ np.linspace(-1, 1, columns) / columns**0.5)
    life, censoring = law.quantile(rng.random(rows)), rng.exponential(3, rows)
    return np.column_stack([np.minimum(life, censoring), life <= censoring, x])


def load(path):
    data = np.load(path)
    return np.ascontiguousarray(data[:, 2:]), data[:, 0].copy(), data[:, 1].astype(int)


def measure_peer(call):
    start, answer = time.perf_counter(), call()
    first = time.perf_counter() - start
    return Report(first, [first] if first > _SLOW else measure(call).times, np.asarray(answer))


def from_arrays(name, path):
    import jaxsurv as js

    x, times, event = load(path)

    def call():
        result = js.maximize(model(name), x, js.Surv(times, event))
        return result.params["coef"], result.std_error["coef"]

    return measure(call)


def from_formula(name, path):
    from jaxsurv import fit

    x, times, event = load(path)
    data = pd.DataFrame(x).add_prefix("x").assign(time=times, event=event)

    def call():
        summary = fit("Surv(time, event) ~ .", data, model(name)).summary().loc[data.columns[:-2]]
        return summary.estimate, summary.std_error

    return measure(call)


def with_survival(name, path):
    from survival import regression

    x, times, event = load(path)
    design, own = np.column_stack([np.ones(len(x)), x]), slice(1, 1 + x.shape[1])
    errors = regression.SurvregDistribution(_ERRORS[name])

    def call():
        data = regression.SurvregData(np.log(times), event, design)
        fit = regression.survreg_fit_raw(data, errors, scale=float(name == "Exponential"))
        return fit.coefficients[own], np.sqrt(np.diag(fit.var))[own]

    return measure_peer(call)


def with_surpyval(name, path):
    import surpyval
    from autograd import numpy as anp

    (x, times, event), sign = load(path), 1
    if name == "RoystonParmar":
        fitter = surpyval.RoystonParmarPH
    elif name == "GompertzMakeham":
        fitter = surpyval.PH(
            surpyval.CustomDistribution(
                name,
                lambda t, a, b, c: a / b * anp.expm1(b * t) + c * t,
                ["first", "slope", "constant"],
                [(0, None)] * 3,
                (0, np.inf),
            )
        )
    elif name == "Gompertz":
        fitter = surpyval.PH(surpyval.Gompertz)
    else:
        fitter, sign = surpyval.AFT(getattr(surpyval, name)), -1

    def call():
        fit, own = fitter.fit(times, x, c=1 - event), slice(-x.shape[1], None)
        return sign * fit.params[own], np.asarray(fit.standard_errors())[own]

    return measure_peer(call)


def peers(name, path, rows):
    """By name, a function that times each peer that is installed."""
    python = {"survival": with_survival} if name in _ERRORS else {"surpyval": with_surpyval}
    in_scripts = {}
    if name == "PiecewiseExponential":
        python, in_scripts = {}, {"R glm.fit": in_r("piecewise.R", "survival")}
    elif name in _ERRORS:
        in_scripts = {"R survreg.fit": in_r("survreg.R", "survival")}
    elif name != "GompertzMakeham" and rows <= 10_000:  # It takes many minutes for a million rows.
        in_scripts = {"R flexsurv": in_r("flexsurv.R", "flexsurv")}
    found = {k: functools.partial(run, f, name, path) for k, f in python.items() if has_module(k)}
    for peer, (script, packages) in in_scripts.items():
        if has_r(*packages):
            found[peer] = functools.partial(script, np.load(path).T, name)
    return found


def main(output, names, sizes, columns):
    for name, rows in ((name, rows) for name in names or TRUTHS for rows in sizes):
        output.heading(f"{name} fit with standard errors, {rows:,} rows x {columns}")
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := str(Path(folder) / "data.npy"), simulate(name, rows, columns))
            rounds = 3 if name in _ERRORS and rows > 10**5 else 1  # There the ratios are closest.
            reports = interleave([from_arrays, from_formula], name, path, rounds=rounds)
            ours = dict(zip(("arrays", "formula"), reports, strict=True))
            others = {peer: time_it() for peer, time_it in peers(name, path, rows).items()}
        best = ours["arrays"].answer
        for label, report in ({f"jaxsurv, {k}": r for k, r in ours.items()} | others).items():
            gap = np.abs((report.answer - best) / best[1]).max()
            output.row(label, report, output.agreement(f"{name}: {label}", gap, 0.05, "SE"))
        if not others:
            output.missing("a peer", "pip install survival surpyval, and R with flexsurv")
            continue
        peer, fastest = min(others.items(), key=lambda each: each[1].time)
        for label, report in ours.items():
            goal = 5 if rows >= 10**6 else 2
            output.target(f"{label} against {peer}", fastest.time / report.time, goal)
        output.target(f"first call against {peer}", fastest.first / ours["arrays"].first, 2)

"""One large Weibull fit with standard errors. An answer is the coefficients and their errors."""

import numpy as np
import pandas as pd

from bench.comparison import compare, in_r
from bench.harness import measure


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


def r_columns(rows, columns):
    x, time, event = simulate(rows, columns)
    return [time, event, *x.T]


def main(output, rows, columns):
    output.heading(f"Weibull fit with standard errors, {rows:,} rows x {columns}")
    compare(
        output,
        {"arrays": (from_arrays, 10), "formula": (from_formula, 5)},
        {"survival": with_survival, "lifelines": with_lifelines, "surpyval": with_surpyval},
        {"R survival": in_r("survreg.R", "survival")},
        (rows, columns),
        lambda: r_columns(rows, columns),
    )

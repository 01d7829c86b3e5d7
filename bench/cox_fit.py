"""One large Cox fit with Efron's rule and standard errors."""

import numpy as np

from bench import weibull_fit
from bench.comparison import compare, in_r
from bench.harness import measure


def rounded(time, tick):
    return np.ceil(time / tick) * tick if tick else time


def simulate(rows, columns, tick):
    x, time, event = weibull_fit.simulate(rows, columns)
    return x, rounded(time, tick), event


def from_arrays(*size):
    import jaxsurv as js

    x, time, event = simulate(*size)

    def call():
        result = js.maximize(js.Cox(), x, js.Surv(time, event))
        return result.params["coef"], result.std_error["coef"]

    return measure(call)


def from_formula(rows, columns, tick):
    from jaxsurv import Cox, fit

    data, _ = weibull_fit.table(rows, columns)
    data["time"] = rounded(data.time, tick)

    def call():
        summary = fit("Surv(time, event) ~ .", data, Cox()).summary()
        return summary.estimate, summary.std_error

    return measure(call)


def with_survival(*size):
    from survival import regression

    x, time, event = simulate(*size)

    def call():
        fit = regression.coxph_fit_raw(time, event, x, resid=False)
        return fit.coefficients, np.sqrt(np.diag(fit.var))

    return measure(call)


def with_surpyval(*size):
    from surpyval import CoxPH

    x, time, event = simulate(*size)

    def call():
        fit = CoxPH.fit(time, x, c=1 - event, tie_method="efron")
        return fit.params, np.asarray(fit.standard_errors())

    return measure(call)


def main(output, rows, columns, tick):
    def r_columns():
        x, time, event = simulate(rows, columns, tick)
        return [time, event, *x.T]

    output.heading(f"Cox fit with standard errors, {rows:,} rows x {columns}")
    compare(
        output,
        {"arrays": (from_arrays, 5), "formula": (from_formula, 3)},
        {"survival": with_survival, "surpyval": with_surpyval},
        {"R survival": in_r("coxph.R", "survival")},
        (rows, columns, tick),
        r_columns,
    )

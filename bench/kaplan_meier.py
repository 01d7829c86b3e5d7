"""A whole Kaplan-Meier curve with its errors and limits. An answer is three of its steps."""

import numpy as np
import pandas as pd

from bench.comparison import compare, in_r
from bench.cox_fit import simulate
from bench.harness import measure

TIMES = [20, 100, 300]


def steps(time, survival, error):
    at = np.searchsorted(time, TIMES, "right") - 1
    return np.asarray(survival)[at], np.asarray(error)[at]


def from_formula(rows, tick):
    from jaxsurv import KaplanMeier, fit

    _, time, event = simulate(rows, 1, tick)
    data = pd.DataFrame({"time": time, "event": event})

    def call():
        table = fit("Surv(time, event) ~ 1", data, KaplanMeier()).table()
        return steps(table.time, table.survival, table.std_error)

    return measure(call)


def with_survival(rows, tick):
    from survival import surv_analysis

    _, time, event = simulate(rows, 1, tick)
    report = measure(lambda: surv_analysis.survfitkm(time, event))
    fit = report.answer.item()  # Reading its results makes lists, which is not timed.
    report.answer = np.array(steps(fit.time, fit.surv, np.multiply(fit.surv, fit.std_err)))
    return report


def main(output, rows, tick):
    output.heading(f"Kaplan-Meier curve with errors and limits, {rows:,} rows")
    compare(
        output,
        {"formula": (from_formula, 4)},
        {"survival": with_survival},
        {"R survival": in_r("survfit.R", "survival")},
        (rows, tick),
        lambda: simulate(rows, 1, tick)[1:],
    )

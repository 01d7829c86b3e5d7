"""Subjects with six visits each: a partly conditional Cox fit, and a mixed model of the marker."""

import numpy as np
import pandas as pd

from bench.comparison import compare, in_r
from bench.harness import measure

TERMS = ["day", "age", "marker"]


def simulate(subjects):
    """Times are whole days, and the rows are shuffled."""
    rng = np.random.default_rng(1)
    age, level, trend = rng.normal(size=(3, subjects, 1))
    days = np.cumsum(rng.integers(60, 300, (subjects, 6)), axis=1) - 60
    marker = level + (0.3 + 0.4 * trend) * days / 365 + 0.5 * rng.normal(size=days.shape)
    life = rng.exponential(1500 * np.exp(-0.3 * age - 0.5 * level - 0.3 * trend))
    censoring = rng.exponential(3000, life.shape)
    time = days[:, -1:] + np.ceil(np.minimum(life, censoring))
    columns = np.arange(subjects)[:, None], days, time, life <= censoring, age, marker
    names = "id", "day", "time", "event", "age", "marker"
    rows = pd.DataFrame(dict(zip(names, map(np.ravel, np.broadcast_arrays(*columns)), strict=True)))
    return rows.sample(frac=1, random_state=1).reset_index(drop=True)


def cox_from_formula(subjects):
    from jaxsurv import Cox, PartlyConditional, fit

    data, model = simulate(subjects), PartlyConditional(Cox(), id="id", time="day")

    def call():
        summary = fit("Surv(time, event) ~ day + age + marker", data, model).summary()
        return summary.estimate, summary.std_error

    return measure(call)


def _arrays(subjects):
    data = simulate(subjects)
    return data[TERMS].to_numpy(float), *(
        data[n].to_numpy() for n in ("id", "day", "time", "event")
    )


def cox_from_arrays(subjects):
    import jaxsurv as js

    x, id, day, time, event = _arrays(subjects)

    def call():
        model = js.PartlyConditional(js.Cox())
        result = js.maximize(model, js.Visits(x, id, day), js.Surv(time, event))
        return result.params["coef"], result.std_error["coef"]

    return measure(call)


def cox_with_survival(subjects):
    from survival import regression

    x, id, day, time, event = _arrays(subjects)

    def call():
        fit = regression.coxph_fit(time - day, event.astype(int), x, cluster=id)
        return fit.coefficients, np.sqrt(np.diag(fit.var))

    return measure(call)


def marker_from_formula(subjects):
    from jaxsurv import fit_marker

    data = simulate(subjects).eval("day = day / 365")

    def call():
        summary = fit_marker("marker ~ day", data, id="id", time="day").summary()
        return summary.estimate, summary.std_error

    return measure(call)


def marker_from_arrays(subjects):
    import jaxsurv as js

    data = simulate(subjects)
    x, y, id = np.c_[np.ones(len(data)), data.day / 365], data.marker.to_numpy(), data.id.to_numpy()

    def call():
        result = js.reml(x, x, y, id)
        return result.coef, np.sqrt(np.diag(result.covariance))

    return measure(call)


def partly_conditional(output, subjects):
    output.heading(f"Partly conditional Cox fit with clustered errors, {subjects:,} x 6 visits")
    compare(
        output,
        {"arrays": (cox_from_arrays, 5), "formula": (cox_from_formula, 5)},
        {"survival": cox_with_survival},
        {"R survival": in_r("clustered_coxph.R", "survival")},
        (subjects,),
        lambda: simulate(subjects).to_numpy(float).T,
    )


def marker_model(output, subjects):
    output.heading(f"REML with a random intercept and slope, {subjects:,} x 6 visits")
    compare(
        output,
        {"arrays": (marker_from_arrays, 10), "formula": (marker_from_formula, 10)},
        {},
        {"R lme4": in_r("lmer.R", "lme4")},
        (subjects,),
        lambda: simulate(subjects).eval("day = day / 365").to_numpy(float).T,  # lme4 needs years.
    )

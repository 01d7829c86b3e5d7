"""Each job in the Rust `survival` package. Reading its results makes lists, which is not timed."""

import numpy as np
from survival import r, regression

from bench.corners.data import FORMULAS, TIMES, Job

FITTERS = {"cox": r.coxph, "weibull": r.survreg, "km": r.survfit, "logrank": r.survdiff}


def fitter(name):
    return lambda d: FITTERS[name.partition(",")[0]](d.formula(FORMULAS[name]), d.table)


def errors(fit, part=slice(None)):
    return np.sqrt(np.diag(fit.var))[part]


def column(summary, name):
    table = summary.table
    return np.array(table.values)[:, table.colnames.index(name)]


def from_formula(name):
    read = {
        "cox": errors,
        "weibull": lambda fit: errors(fit, slice(1, -1)),
        "km": lambda fit: np.multiply(fit.surv, fit.n_event),
        "logrank": lambda test: test.chisq,
    }
    return Job(None, lambda _, d: fitter(name)(d), read[name.partition(",")[0]])


def whole_summary(fit):
    gain = 2 * (fit.loglik[1] - fit.loglik[0])
    return gain + fit.wald_test + fit.score + fit.concordance["concordance"]


def at_times(baseline):
    return np.array(baseline.hazard)[np.searchsorted(baseline.time, TIMES, "right") - 1]


def statistics(test):
    return [row["chisq"] for row in test.table]


cox, weibull, km = map(fitter, ("cox", "weibull", "km"))
strata, groups = fitter("cox, many strata"), fitter("km, many groups")
JOBS = {name: from_formula(name) for name in FORMULAS} | {
    "cox, arrays": Job(
        None, lambda _, d: regression.coxph_fit_raw(d.time, d.event, d.x, resid=False), errors
    ),
    "cox, whole summary": Job(None, lambda _, d: cox(d), whole_summary),
    "cox, baseline": Job(cox, lambda f, d: r.basehaz(f, centered=False), at_times),
    "cox, with deviance residuals": Job(None, lambda _, d: r.residuals(cox(d), type="deviance")),
    "cox, score residuals": Job(cox, lambda f, d: r.residuals(f, type="score")),
    "cox, dfbeta": Job(cox, lambda f, d: r.residuals(f, type="dfbeta")),
    "cox, Schoenfeld residuals": Job(
        cox, lambda f, d: r.residuals(f, type="schoenfeld"), lambda found: found.values
    ),
    "cox, proportional hazards": Job(cox, lambda f, d: r.cox_zph(f), statistics),
    "cox, survival of new rows": Job(
        cox, lambda f, d: r.summary_survfit(r.survfit(f, newdata=d.new), TIMES), lambda s: s.std_err
    ),
    "cox, medians of new rows": Job(
        cox, lambda f, d: r.quantile(r.survfit(f, newdata=d.new), 0.5), lambda q: q.quantile
    ),
    "cox, rmst of new rows": Job(
        cox,
        lambda f, d: r.summary_survfit(r.survfit(f, newdata=d.new), TIMES, rmean=200),
        lambda s: column(s, "rmean"),
    ),
    "cox, many strata, dfbeta": Job(strata, lambda f, d: r.residuals(f, type="dfbeta")),
    "cox, many strata, proportional hazards": Job(strata, lambda f, d: r.cox_zph(f), statistics),
    "weibull, medians of all rows": Job(
        weibull,
        lambda f, d: r.predict(f, d.table, type="quantile", p=0.5, se_fit=True),
        lambda found: found.fit,
    ),
    "weibull, deviance residuals": Job(
        weibull, lambda f, d: r.residuals(f, type="deviance"), lambda _: np.nan
    ),
    "km, survival": Job(None, lambda _, d: r.summary_survfit(km(d), TIMES), lambda s: s.std_err),
    "km, medians": Job(None, lambda _, d: r.quantile(km(d), 0.5), lambda q: q.quantile),
    "km, rmst": Job(
        None,
        lambda _, d: r.summary_survfit(km(d), TIMES, rmean=200),
        lambda s: column(s, "se(rmean)"),
    ),
    "km, many groups, medians": Job(
        None, lambda _, d: r.quantile(groups(d), 0.5), lambda q: q.quantile
    ),
    "km, many groups, rmst": Job(
        None,
        lambda _, d: r.summary_survfit(groups(d), [20], rmean=20),
        lambda s: column(s, "se(rmean)"),
    ),
}

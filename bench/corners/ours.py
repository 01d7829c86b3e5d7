"""Each job in jaxsurv. A feature is timed on a fresh fit, which has nothing cached."""

import io

import matplotlib.pyplot as plt
import numpy as np

import jaxsurv as js
from bench.corners.data import FORMULAS, TIMES, Job
from jaxsurv.sklearn import SurvivalEstimator

MODELS = {
    "cox": js.Cox(),
    "weibull": js.Parametric(js.Weibull),
    "km": js.KaplanMeier(),
    "gamma": js.Parametric(js.GeneralizedGamma),
    "spline": js.Parametric(js.RoystonParmar),
    "mtlr": js.MTLR(20, l2=1.0),
}
ARMS = {"x0": [0, 1]}


def fitter(name):
    formula = FORMULAS.get(name, FORMULAS["cox"])
    return lambda d: js.fit(d.formula(formula), d.table, MODELS[name.partition(",")[0]])


def limits(estimate):
    estimate.interval()
    return estimate


def errors(estimate):
    return estimate.std_error


def value(estimate):
    return estimate.value


def nothing(_):
    return np.nan


def drawn(axes):
    figure = np.ravel(axes)[0].figure
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)
    return np.nan


def from_formula(name):
    if name.startswith("logrank"):
        return Job(None, lambda _, d: js.logrank(FORMULAS[name], d.table).statistic)
    if name.startswith("km"):
        return Job(None, lambda _, d: fitter(name)(d).table(), lambda t: t.survival * t.events)
    return Job(None, lambda _, d: fitter(name)(d).summary(), lambda t: t.std_error.filter(like="x"))


def interfaces(name):
    model = MODELS[name]

    def estimator(d):
        return SurvivalEstimator(model).fit(d.x, d.y)

    return {
        f"{name}, arrays": Job(
            None, lambda _, d: js.maximize(model, d.x, js.Surv(d.time, d.event)).std_error["coef"]
        ),
        f"{name}, scikit-learn": Job(None, lambda _, d: estimator(d), nothing),
        f"{name}, scikit-learn predict": Job(estimator, lambda f, d: f.predict(d.x), nothing),
        f"{name}, scikit-learn curves": Job(
            estimator, lambda f, d: f.predict_survival(d.x[: len(d.new)], TIMES)
        ),
        f"{name}, scikit-learn score": Job(estimator, lambda f, d: f.score(d.x, d.y)),
    }


def predictions(name):
    """What every model with covariates has."""
    calls = {
        "survival of all rows": lambda f, d: limits(f.predict(d.table).survival(TIMES)),
        "medians of all rows": lambda f, d: limits(f.predict(d.table).median()),
        "rmst of all rows": lambda f, d: limits(f.predict(d.table).rmst(200)),
        "hazard of all rows": lambda f, d: limits(f.predict(d.table).hazard(TIMES)),
        "averaged survival": lambda f, d: limits(f.marginal(at=ARMS).survival(TIMES)),
        "averaged median": lambda f, d: limits(f.marginal(at=ARMS).median()),
        "averaged rmst": lambda f, d: limits(f.marginal(at=ARMS).rmst(200)),
    }
    jobs = {
        f"{name}, {what}": Job(fitter(name), call, value if "medians" in what else errors)
        for what, call in calls.items()
    }
    others = {
        "deviance residuals": lambda f, d: f.residuals("deviance"),
        "validation": lambda f, d: js.validate(f, d.table, times=TIMES).estimate,
        "figure of the fit": lambda f, d: drawn(f.plot_fit()),
        "figure of residuals": lambda f, d: drawn(f.plot_residuals()),
    }
    return jobs | {f"{name}, {what}": Job(fitter(name), call) for what, call in others.items()}


def posterior(name):
    def make(d):
        formula = d.formula(FORMULAS["cox"])
        return js.sample(formula, d.table, MODELS[name], draws=250, progress=False)

    calls = {
        "summary": lambda f, d: f.summary(),
        "survival": lambda f, d: limits(f.predict(d.new).survival(TIMES)),
        "averaged survival": lambda f, d: limits(f.marginal(at=ARMS).survival(TIMES)),
        "averaged median": lambda f, d: limits(f.marginal(at=ARMS).median()),
        "averaged rmst": lambda f, d: limits(f.marginal(at=ARMS).rmst(200)),
        "predictive check": lambda f, d: drawn(f.plot_predictive_check()),
    } | ({} if name == "cox" else {"loo": lambda f, d: f.loo()})
    kept = {}

    def once(d):
        return kept.get(name) or kept.setdefault(name, make(d))

    return {f"{name} posterior": Job(None, lambda _, d: make(d), nothing)} | {
        f"{name} posterior, {what}": Job(once, call, nothing) for what, call in calls.items()
    }


cox, km = fitter("cox"), fitter("km")
JOBS = {name: from_formula(name) for name in (*FORMULAS, "gamma", "spline", "mtlr")} | {
    "cox, whole summary": Job(
        None, lambda _, d: (f := cox(d)).tests().statistic.sum() + f.concordance
    ),
    # The peers work these out in the fit.
    "cox, with deviance residuals": Job(None, lambda _, d: cox(d).residuals("deviance")),
    "cox, baseline": Job(cox, lambda f, d: f.baseline().cumulative_hazard(TIMES).value),
    "cox, score residuals": Job(cox, lambda f, d: f.residuals("score")),
    "cox, dfbeta": Job(cox, lambda f, d: f.residuals("dfbeta")),
    "cox, Schoenfeld residuals": Job(cox, lambda f, d: f.residuals("schoenfeld")),
    "cox, proportional hazards": Job(
        cox, lambda f, d: f.test_proportional_hazards().summary().statistic
    ),
    "cox, proportional hazards figure": Job(
        cox, lambda f, d: drawn(f.test_proportional_hazards().plot("x0"))
    ),
    "cox, survival of new rows": Job(
        cox, lambda f, d: limits(f.predict(d.new).survival(TIMES)), errors
    ),
    "cox, medians of new rows": Job(cox, lambda f, d: limits(f.predict(d.new).median()), value),
    "cox, rmst of new rows": Job(cox, lambda f, d: limits(f.predict(d.new).rmst(200)), value),
    "cox, many strata, dfbeta": Job(fitter("cox, many strata"), lambda f, d: f.residuals("dfbeta")),
    "cox, many strata, proportional hazards": Job(
        fitter("cox, many strata"), lambda f, d: f.test_proportional_hazards().summary().statistic
    ),
    "km, survival": Job(None, lambda _, d: limits(km(d).survival(TIMES)), errors),
    "km, medians": Job(None, lambda _, d: km(d).summary()["median"]),
    "km, rmst": Job(None, lambda _, d: km(d).rmst(200).std_error),
    "km, many groups, medians": Job(
        None, lambda _, d: fitter("km, many groups")(d).summary()["median"]
    ),
    "km, many groups, rmst": Job(
        None, lambda _, d: fitter("km, many groups")(d).rmst(20).std_error
    ),
    "km, figure": Job(None, lambda _, d: drawn(km(d).plot())),
}
for each in ("cox", "weibull"):
    JOBS |= interfaces(each)
for each in ("cox", "weibull", "gamma", "spline", "mtlr"):
    JOBS |= predictions(each)
for each in ("cox", "weibull", "spline", "mtlr"):
    JOBS |= posterior(each)

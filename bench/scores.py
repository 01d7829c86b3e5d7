"""Concordance, Brier scores, AUCs and cross-validation, beside their peers."""

import numpy as np

from bench import weibull_fit
from bench.comparison import compare, in_r
from bench.harness import has_module, interleave, measure

TIMES = np.linspace(10, 200, 100)


def ranked(rows):
    x, time, event = weibull_fit.simulate(rows, 2)
    return time, event, (x[:, 0] - x[:, 1]) / 2**0.5


def concordance(rows):
    from jaxsurv import Surv, metrics

    time, event, risk = ranked(rows)

    def call():
        score = metrics.concordance(Surv(time, event), risk)
        return [score.value], [score.std_error]

    return measure(call)


def concordance_in_rust(rows):
    from survival import core

    time, event, risk = ranked(rows)

    def call():
        fit = core.concordancefit(
            core.SurvivalData(time, event), core.CovariateMatrix(risk, rows, 1), reverse=True
        )
        return np.ravel(fit.concordance), np.sqrt(np.ravel(fit.var))

    return measure(call)


def at_times(name, rows, ours):
    time, event, risk = ranked(rows)
    given = risk if name == "auc" else np.exp(-((TIMES / 100 * np.exp(risk[:, None])) ** 1.5))
    if ours:
        from jaxsurv import Surv, metrics

        return measure(lambda: getattr(metrics, name)(Surv(time, event), given, TIMES).value)
    from sksurv import metrics, util

    y = util.Surv.from_arrays(event, time)
    if name == "auc":
        return measure(lambda: metrics.cumulative_dynamic_auc(y, y, given, TIMES)[0])
    return measure(lambda: metrics.brier_score(y, y, given, TIMES)[1])


def cross_validation(name, rows, ours):
    """Cox fits and their concordance: by formula, or through scikit-learn."""
    from sklearn.model_selection import cross_val_score

    data, names = weibull_fit.table(rows // 10, 10)
    y = np.rec.fromarrays([data.event == 1, data.time], names=["event", "time"]).view(np.ndarray)
    if not ours:
        from sksurv.linear_model import CoxPHSurvivalAnalysis

        estimator = CoxPHSurvivalAnalysis(ties="efron")
    else:
        import jaxsurv as js
        from jaxsurv.sklearn import SurvivalEstimator

        estimator, arguments = SurvivalEstimator(), ("Surv(time, event) ~ .", data, js.Cox())
        if name == "formula":
            return measure(
                lambda: js.cross_validate(*arguments, metrics="concordance").estimate.mean()
            )
    return measure(lambda: cross_val_score(estimator, data[names], y, cv=10).mean())


def ours(function, *arguments):
    return globals()[function](*arguments, True)


def theirs(function, *arguments):
    return globals()[function](*arguments, False)


def main(output, rows):
    output.heading(f"Concordance with its standard error, {rows:,} rows")
    peers = {"survival": concordance_in_rust}, {"R survival": in_r("concordance.R", "survival")}
    compare(output, {"arrays": (concordance, 4)}, *peers, (rows,), lambda: ranked(rows))
    rows //= 10
    jobs = {
        f"Brier score at 100 times, {rows:,} rows": ("at_times", "brier", 1e-9),
        f"AUC at 100 times, {rows:,} rows": ("at_times", "auc", 1e-6),
        f"10 folds by formula, {rows // 10:,} rows x 10": ("cross_validation", "formula", 5e-3),
        f"10 folds by scikit-learn, {rows // 10:,} rows x 10": (
            "cross_validation",
            "sklearn",
            1e-6,
        ),
    }
    for title, (function, name, limit) in jobs.items():
        output.heading(title)
        if not has_module("sksurv"):
            output.missing("scikit-survival", "pip install scikit-survival")
            continue
        own, peer = interleave([ours, theirs], function, name, rows, rounds=1)
        gap = np.abs(own.answer - peer.answer).max()
        output.row("jaxsurv", own)
        output.row("scikit-survival", peer, output.agreement(title, gap, limit, "apart"))
        output.target("against scikit-survival", peer.time / own.time, 5)
        output.target("first call", peer.first / own.first, 2)

"""The jobs that scikit-survival or lifelines has."""

import io

import matplotlib.pyplot as plt
import numpy as np
from lifelines import KaplanMeierFitter, WeibullAFTFitter
from sksurv.linear_model import CoxPHSurvivalAnalysis

from bench.corners.data import TIMES, Job


def cox(d):
    return CoxPHSurvivalAnalysis(ties="efron").fit(d.x, d.y)


def weibull(d):
    return WeibullAFTFitter().fit(d.table[[*d.names, "time", "event"]], "time", "event")


def figure(_, d):
    fits = [KaplanMeierFitter().fit(own.time, own.event) for _, own in d.table.groupby("arm")]
    for fit in fits:
        axes = fit.plot_survival_function()
    axes.figure.savefig(io.BytesIO(), format="png")
    plt.close("all")
    return np.nan


def nothing(_):
    return np.nan


JOBS = {
    "cox, scikit-learn": Job(None, lambda _, d: cox(d), nothing),
    "cox, scikit-learn predict": Job(cox, lambda f, d: f.predict(d.x), nothing),
    "cox, scikit-learn curves": Job(
        cox, lambda f, d: [own(TIMES) for own in f.predict_survival_function(d.x[: len(d.new)])]
    ),
    "cox, scikit-learn score": Job(cox, lambda f, d: f.score(d.x, d.y)),
    "weibull, scikit-learn": Job(None, lambda _, d: weibull(d), nothing),
    "weibull, scikit-learn curves": Job(
        weibull, lambda f, d: f.predict_survival_function(d.new, TIMES)
    ),
    "km, figure": Job(None, figure),
}

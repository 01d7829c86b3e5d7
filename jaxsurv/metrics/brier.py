"""The Brier score, with inverse-probability-of-censoring weights."""

from typing import Any

import numpy as np

from jaxsurv.nonparametric.censoring import Censoring, just_before
from jaxsurv.outcome import Surv, tolerance


def brier(y: Surv, survival: np.ndarray, times: np.ndarray, weights: Any) -> np.ndarray:
    """At each time, the mean squared error of rows x times of survival probabilities.

    The rows' own censoring times give the weights, so each time must be within their follow-up.
    """
    censoring, time = Censoring.of(y, weights), y.lower[:, None]
    alive = time > times * (1 + tolerance(time.dtype))
    at_death = np.where(y.event, np.exp(censoring.at(just_before(y.lower))), 0)[:, None]
    errors = np.where(
        alive, (1 - survival) ** 2 * np.exp(censoring.at(times)), survival**2 * at_death
    )
    return weights @ errors / weights.sum()


def integrated_brier(y: Surv, survival: np.ndarray, times: np.ndarray, weights: Any) -> float:
    """The mean of `brier` from the first time to the last, by the trapezoid rule."""
    return float(np.trapezoid(brier(y, survival, times, weights), times) / np.ptp(times))

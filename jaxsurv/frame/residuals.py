"""Residuals from the number of events that each row was expected to have."""

from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.distributions.base import Distribution
from jaxsurv.outcome import Surv

KINDS = ("martingale", "deviance", "cox_snell")


def from_expected(kind: str, event: np.ndarray, expected: np.ndarray, labels: Any) -> pd.Series:
    """One of `KINDS`."""
    values = expected if kind == "cox_snell" else event - expected
    if kind == "deviance":
        with np.errstate(divide="ignore"):
            squares = -2 * (values + np.log(np.where(event > 0, expected, 1)))
        values = np.sign(values) * np.sqrt(np.maximum(squares, 0))
    return pd.Series(values, labels, name=kind)


def transformed(law: Distribution, y: Surv) -> Surv:
    """The outcomes as hazard accumulated since entry. If `law` is right they are exponential."""
    before = 0 if y.entry is None else law.cumulative_hazard(y.entry)
    lower = np.maximum(law.cumulative_hazard(y.lower) - before, 0)
    if not y.has_intervals:
        return Surv.unchecked(lower, y.event)
    upper = np.maximum(law.cumulative_hazard(np.where(y.event, y.upper, 0)) - before, lower)
    return Surv.tree_unflatten(True, (None, lower, np.where(y.event, upper, np.inf)))


def expected_events(totals: Surv) -> np.ndarray:
    """From `transformed` outcomes. An interval gets the mean of the exponential law within it."""
    if not totals.has_intervals:
        return totals.lower.copy()
    width = np.where(totals.event, totals.upper - totals.lower, 0)
    with np.errstate(over="ignore", invalid="ignore"):
        return totals.lower + np.where(width > 0, 1 - width / np.expm1(width), 0)

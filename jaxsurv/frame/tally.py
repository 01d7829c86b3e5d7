"""Counting equal rows, which makes curves of times in days or months much cheaper."""

import numpy as np
import pandas as pd

from jaxsurv.inference.objective import Records
from jaxsurv.models.design import Design
from jaxsurv.outcome import Surv

_SAMPLE = 4096


def tallied(records: Records) -> Records:
    """Rows without covariates as weights of each stratum, time and status, if those are few."""
    y, strata = records.y, records.x.strata
    sample = y.lower[:: max(1, len(y) // _SAMPLE)]
    simple = y.entry is None and not y.has_intervals and len(y) > 4 * _SAMPLE
    if not simple or len(np.unique(sample)) > 0.9 * len(sample):
        return records
    cells, times = pd.factorize(y.lower, size_hint=_SAMPLE)
    if strata is not None:
        if len(times) * (int(strata.max()) + 1) > len(y):
            return records
        cells += strata * len(times)
    cells *= 2
    cells += y.event
    weights = np.bincount(cells, records.weights)
    used = np.flatnonzero(weights)
    stratum, time = np.divmod(used // 2, len(times))
    design = Design(
        np.zeros((len(used), 0)), intercept=False, strata=None if strata is None else stratum
    )
    return Records(records.model, design, Surv(times[time], used % 2), weights[used], None)

"""A survival curve without a model, from interval-censored rows (Turnbull, 1976)."""

import numpy as np

from jaxsurv.outcome import Surv

_MOST_TIMES, _MOST_STEPS = 500, 5000


def turnbull(y: Surv, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some times, and survival at each, to the accuracy of a figure.

    Between two of the times the estimate is not unique. Many distinct times are merged.
    """
    times = np.unique(y.upper[y.event])
    times = times[np.unique(np.linspace(0, len(times) - 1, _MOST_TIMES).round().astype(int))]
    last = np.searchsorted(times, y.upper)
    first = np.minimum(np.searchsorted(times, y.lower, "right"), last)
    entry = first * 0 if y.entry is None else np.searchsorted(times, y.entry, "right")
    size = len(times) + 1
    waiting = weights.sum() - np.cumsum(np.bincount(np.minimum(entry, first), weights, size))
    cells, cell = np.unique(first * size + last, return_inverse=True)
    (first, last), weights = np.divmod(cells, size), np.bincount(cell, weights)
    alive = np.linspace(1, 0, size + 1)
    for _ in range(_MOST_STEPS):
        # Each row's event is shared out over its interval, and the shares give a life table.
        shares = weights / np.maximum(alive[first] - alive[last + 1], np.finfo(float).tiny)
        cover = np.bincount(first, shares, size + 1) - np.bincount(last + 1, shares, size + 1)
        deaths = np.maximum(np.cumsum(cover)[:-1], 0) * -np.diff(alive)
        at_risk = np.maximum(np.cumsum(deaths[::-1])[::-1] - waiting, deaths)
        hazard = deaths / np.where(at_risk > 0, at_risk, 1)
        before, alive = alive, np.concatenate([[1], np.cumprod(1 - hazard[:-1]), [0]])
        if np.abs(alive - before).max() < 1e-7:
            break
    return times, alive[1:-1]

"""Survival, quantiles, restricted means and smoothed hazards of step curves, with their errors."""

import functools
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from jaxsurv.estimands.steps import sums
from jaxsurv.estimands.steps.average import Average
from jaxsurv.estimands.steps.rows import BLOCK_CELLS, OwnSteps, Rows, blocks
from jaxsurv.estimands.verbs import Verb

View = Rows | Average
#: Takes H and its standard error, and gives the lower and upper limits of H.
Band = Callable[[np.ndarray, np.ndarray], Any]

_LEVEL = 1e-9  # A curve this close to a quantile's level lies on it.
_Z = NormalDist().inv_cdf(0.975)


def values(view: View, verb: Verb, points: np.ndarray) -> np.ndarray:
    """Draws x curves x points. They are NaN after the end of follow-up."""
    if verb == "quantile" and isinstance(view, Average) and view.individual:
        each = np.where(view.weights[..., None] > 0, _quantile(view.rows, points), 0)
        return view.weights[:, None] @ each
    if verb == "quantile":
        return _quantile(view, points)
    if verb in ("mean", "rmst"):
        result = sums.area(view, _horizons(view, verb, points))
    elif verb == "hazard":
        result = sums.hazard(view, points)
    else:
        result = view.totals(view.count(points[None])[None])
        if verb != "cumulative_hazard":
            result = np.exp(-result) if verb == "survival" else -np.expm1(-result)
    return _masked(view, verb, points, result)


def errors(view: View, verb: Verb, points: np.ndarray, band: Band) -> np.ndarray:
    """Standard errors. A quantile's is what the width of its interval, from `band`, implies."""
    if verb == "quantile" and not getattr(view, "individual", False):
        low, high = limits(view, verb, points, band)
        return np.where(np.isinf(high), np.nan, high - np.where(np.isinf(low), 0, low))[None] / (
            2 * _Z
        )
    if verb in ("mean", "rmst", "hazard") and isinstance(view, OwnSteps):
        function = sums.hazard_errors if verb == "hazard" else sums.area_errors
        return _masked(view, verb, points, function(view, _horizons(view, verb, points))[None])
    if verb in ("quantile", "mean", "rmst", "hazard"):
        each = (np.linalg.norm(changes(one, verb, points, band), axis=0) for one in _singles(view))
        return np.concatenate(list(each))[None]
    counts = view.count(points[None])[None]
    result = view.errors(counts)
    if verb != "cumulative_hazard":
        result = result * np.exp(-view.totals(counts))
    return _masked(view, verb, points, result)


def changes(view: View, verb: Verb, points: np.ndarray, band: Band) -> np.ndarray:
    """Sources of error x curves x points."""
    if isinstance(view, Rows):
        return np.concatenate([changes(one, verb, points, band) for one in _singles(view)], axis=1)
    fit = view.fit
    if verb == "quantile" and view.individual:
        weights = view.weights[0]
        pairs = zip(weights, _singles(view.rows), strict=True)
        layers = sum(w * changes(one, verb, points, band) for w, one in pairs if w > 0)
        each = np.where(weights[:, None] > 0, _quantile(view.rows, points)[0], 0)
        return np.vstack([layers, view.sampling_changes(each)[:, None]])
    if verb == "quantile":
        layers = view.changes(fit.count(_quantile(view, points).ravel()))
        with np.errstate(invalid="ignore", divide="ignore"):
            layers *= -errors(view, verb, points, band).ravel() / np.linalg.norm(layers, axis=0)
        return layers[:, None]
    if verb in ("mean", "rmst"):
        horizons = _horizons(view, verb, points)
        counts = np.arange(fit.count(horizons.max()) + 1)
        layers = -view.changes(counts, sums.durations(view, counts, horizons)[0], of_risk=True)
    elif verb == "hazard":
        counts, signs = sums.windows(view, points)
        mix = (signs[0, :, :, None] * np.eye(len(points))[:, None]).reshape(-1, len(points))
        layers = view.changes(counts.ravel(), mix)
    else:
        layers = view.changes(fit.count(points), of_risk=verb != "cumulative_hazard")
        layers *= -1 if verb == "survival" else 1
    return _masked(view, verb, points, layers[:, None])


def limits(view: View, verb: Verb, p: np.ndarray, band: Band) -> np.ndarray:
    """Brookmeyer and Crowley's limits of quantiles: where the curve's own reach the level."""

    def limit(side: int, counts: np.ndarray) -> np.ndarray:
        return band(view.totals(counts), view.errors(counts))[side]

    cost = view.shape[1] * (1 + len(view.fit.coef))
    if isinstance(view, Average):
        cost = view.fit.points + view.rows.shape[1]
    steps = int(view.last.max())
    probes, estimate = max(1, BLOCK_CELLS // (2 * cost * len(p))), _quantile(view, p)
    first = np.arange(1, steps + 1)[None] if steps <= np.clip(probes, 128, 4096) else view.jolts
    probes, centre = min(probes, max(steps, 1) if steps <= 4096 else 512), view.count(estimate[0])
    # Each limit is on its own side of the estimate.
    early, late = first.min(axis=0) <= centre.max(), first.max(axis=0) >= centre.min() - 1
    low = _crossing(view, functools.partial(limit, 1), p, probes, first[:, early])
    high = _crossing(view, functools.partial(limit, 0), p, probes, first[:, late])
    return np.concatenate([np.minimum(low, estimate), np.maximum(high, estimate)])


def _singles(view: View) -> Any:
    if isinstance(view, Average):
        return [view]
    rows = Rows(view.fit, view.state, view.x, view.log_ratio, view.stratum)
    return (Average(rows.take([index]), np.ones((1, 1))) for index in range(view.shape[1]))


def _masked(view: View, verb: Verb, points: np.ndarray, result: np.ndarray) -> np.ndarray:
    _, end, known = view.spans
    unknown = (
        np.isfinite(known) if verb == "mean" else points > (end if verb == "hazard" else known)
    )
    return np.where(unknown, np.nan, result) if unknown.any() else result


def _horizons(view: View, verb: Verb, points: np.ndarray) -> np.ndarray:
    return np.full_like(points, view.fit.spans[1].max()) if verb == "mean" else points


def _quantile(view: View, p: np.ndarray) -> np.ndarray:
    return _crossing(view, functools.partial(view.totals, rough=True), p, 1)


def _crossing(
    view: View, totals: Callable[..., np.ndarray], p: np.ndarray, probes: int, first: Any = None
) -> Any:
    """When H first reaches each level; the middle of the stretch if it lies exactly on it.

    It tries `probes` counts at a time. H may fall only after those in `first`, curves x counts.
    """
    target, (_, end, known) = -np.log1p(-p), view.spans
    last, shape = view.last, (*view.shape, len(p))

    def search(level: np.ndarray) -> np.ndarray:
        low = np.zeros(shape, int)  # The answer is above `low`, and up to `high`.
        high = low + last + 1

        def narrow(tried: np.ndarray) -> None:
            tried = np.minimum(tried, last[..., None])
            found = totals(tried.reshape(*tried.shape[:2], -1))
            reached = found.reshape(*view.shape, *tried.shape[2:]) >= level[:, None]
            np.minimum(high, np.where(reached, tried, high[..., None]).min(axis=-1), out=high)
            np.maximum(low, np.where(tried < high[..., None], tried, 0).max(axis=-1), out=low)

        if first is not None:
            for part in blocks(first.shape[1], low.size):
                narrow(first[None, :, None, part])
        shares = np.arange(1, probes + 1)
        while (high - low > 1).any():
            narrow(low[..., None] - (low - high)[..., None] * shares // (probes + 1))
        return high

    found = search(target * (1 - _LEVEL))
    there, result = totals(np.minimum(found, last)), view.edges(found)
    if (level := (there <= target * (1 + _LEVEL)) & (found <= last)).any():
        onward = np.minimum(view.edges(search(target * (1 + _LEVEL))), end)
        result = np.where(level, (result + onward) / 2, result)
    undefined = np.isnan(view.totals(np.zeros((1, 1, 1), int)))
    return np.where(
        undefined, np.nan, np.where(p == 0, 0, np.where(result > known, np.inf, result))
    )

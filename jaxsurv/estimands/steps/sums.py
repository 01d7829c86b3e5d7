"""Areas under step curves, and their smoothed hazards. Both are sums over a curve's steps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxsurv.estimands.steps.rows import BLOCK_CELLS, OwnSteps, blocks
from jaxsurv.numerics.interpolation import interpolated
from jaxsurv.numerics.segments import as_slice

#: Epanechnikov's kernel is a stack of boxes, with heights and widths in these proportions.
_BOXES = (np.arange(8) + 0.5) / 8


def durations(view: Any, counts: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """Curves x counts x horizons: how long each curve stays at a count, before each horizon."""
    start, stop = (view.edges(counts[None, None] + later)[0, ..., None] for later in (0, 1))
    return np.maximum(np.minimum(stop, horizons) - start, 0)


def _reach(view: Any, horizons: np.ndarray) -> np.ndarray:
    """How many counts each curve has up to the last horizon."""
    return np.broadcast_to(view.count(horizons.max().reshape(1, 1))[:, 0] + 1, view.shape[1])


def area(view: Any, horizons: np.ndarray) -> np.ndarray:
    """Draws x curves x horizons."""
    if not isinstance(view, OwnSteps) or view.shape[0] > 1:
        return _area(view, horizons)
    return interpolated(
        lambda *rows: _area(view.at_ratios(*rows), horizons)[0], view.log_ratio[0, 0], view.stratum
    )[None]


def _area(view: Any, horizons: np.ndarray) -> np.ndarray:
    reach, result, first = _reach(view, horizons), np.zeros((*view.shape, len(horizons))), 0
    while len(curves := np.flatnonzero(reach > first)):
        some = view if len(curves) == len(reach) else view.take(curves)
        width = max(1, BLOCK_CELLS // (len(curves) * max(view.shape[0], len(horizons))))
        counts = np.arange(first, min(first + width, reach.max()))
        alive = np.exp(-some.totals(counts[None, None], rough=True))
        lengths = durations(some, counts, horizons)
        shared = len(lengths) == 1
        result[:, curves] += (
            alive @ lengths[0] if shared else (alive[:, :, None] @ lengths)[:, :, 0]
        )
        first += len(counts)
    return result


def windows(view: Any, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Curves x times x ends of boxes: counts, and the factors that turn H there into a hazard."""
    start, end, _ = (a[..., None] for a in view.spans)
    # Near the start, where hazards change fastest, the kernel narrows to stay almost symmetric.
    widest = view.fit.bandwidth
    reach = np.clip(times[:, None] - start, widest / 4, widest) * _BOXES
    low, high = (np.clip(times[:, None] + sign * reach, start, end) for sign in (-1, 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        signs = _BOXES / ((high - low) @ _BOXES)[..., None]
    ends = np.concatenate([np.where(low > 0, low, -1)[..., ::-1], high], axis=-1)
    counts = view.count(ends.reshape(len(ends), -1)).reshape(ends.shape)
    return counts, np.concatenate([-signs[..., ::-1], signs], axis=-1)


def hazard(view: Any, times: np.ndarray) -> np.ndarray:
    """Draws x curves x times."""
    plain, own = view.baselines() if isinstance(view, OwnSteps) else (view, None)
    counts, signs = windows(plain, times)
    totals = plain.totals(counts.reshape(1, len(counts), -1))
    result = np.sum(totals.reshape(*plain.shape, *signs.shape[1:]) * signs, axis=-1)
    return result if own is None else result[:, own] * view.ratio[0]


def _moments(view: OwnSteps, counts: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """For each curve, a sum of its baseline at rising counts: the sum itself, its variance, and its
    covariance with each coefficient."""
    fit, at = view.fit, view.positions(counts[None])[0][0]
    among = fit.moments[0]

    def summed(table: np.ndarray) -> np.ndarray:
        if len(at) == 1:
            return factors @ table[as_slice(at[0])]
        return (factors[:, None] @ table[at])[:, 0]

    shared = summed(fit.whole_moments[1])
    if fit.independent_steps:
        later = np.cumsum(factors[:, ::-1], axis=1)[:, ::-1]
        rises = np.diff(fit.hazard.variance[at], prepend=0)
        variance = np.vecdot(later * later, rises) + np.vecdot(shared, summed(fit.slopes))
    else:
        variance = np.empty(len(factors))
        for some in blocks(len(factors), fit.points):
            own = factors[some]
            by_total = np.zeros((len(fit.slopes), len(own)))
            np.add.at(
                by_total, (at if len(at) == 1 else at[some], np.arange(len(own))[:, None]), own
            )
            layers = fit.changes(np.zeros((len(among), len(own))), by_total)
            variance[some] = np.vecdot(layers.T, layers.T)
    level = summed(fit.hazard.total[:, None]) if len(among) else np.zeros((len(factors), 1))
    return np.column_stack([level, variance, shared])


def _errors(view: OwnSteps, moments: np.ndarray) -> np.ndarray:
    """From curves x points of `_moments`, which leave out how each curve's own ratio moves."""
    level, variance, shared = moments[..., 0], moments[..., 1], moments[..., 2:]
    return view.with_own_ratio(level, variance, np.vecdot(shared, view.x[:, None]))


def _alike(view: OwnSteps, reach: np.ndarray) -> Iterator[np.ndarray]:
    """The curves in blocks, within which they have about as many steps."""
    order = np.lexsort((view.stratum, -reach))
    while len(order):
        some = order[: max(1, BLOCK_CELLS // reach[order[0]])]
        if np.ptp(view.stratum[some]):  # Each curve then has a copy of its rows of the tables.
            own = np.argmax(view.stratum[some] != view.stratum[some[0]])
            some = some[: max(own, len(some) // (1 + view.x.shape[1]))]
        yield some
        order = order[len(some) :]


def area_errors(view: OwnSteps, horizons: np.ndarray) -> np.ndarray:
    """Curves x horizons of standard errors at an estimate."""

    def moments(log_ratio: np.ndarray, stratum: np.ndarray) -> np.ndarray:
        rows = view.at_ratios(log_ratio, stratum)
        reach = _reach(rows, horizons)
        result = np.empty((len(reach), len(horizons), 2 + view.x.shape[1]))
        for curves in _alike(rows, reach):
            some, counts = rows.take(curves), np.arange(reach[curves[0]])
            slopes = np.exp(-some.totals(counts[None, None])[0]) * some.ratio[0, 0]
            for k in range(len(horizons)):
                lengths = durations(some, counts, horizons[k : k + 1])[..., 0]
                result[curves, k] = _moments(some, counts[None], slopes * lengths)
        return result.reshape(len(result), -1)

    found = interpolated(moments, view.log_ratio[0, 0], view.stratum)
    return _errors(view, found.reshape(len(found), len(horizons), -1))


def hazard_errors(view: OwnSteps, times: np.ndarray) -> np.ndarray:
    """Curves x times of standard errors at an estimate."""
    plain, own = view.baselines()
    counts, signs = windows(plain, times)
    each = plain.take(np.repeat(np.arange(len(counts)), len(times)))
    moments = _moments(each, *(a.reshape(-1, a.shape[-1]) for a in (counts, signs)))
    return _errors(view, moments.reshape(*counts.shape[:2], -1)[own]) * view.ratio[0, 0]

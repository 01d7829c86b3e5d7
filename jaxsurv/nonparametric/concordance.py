"""Harrell's concordance within risk sets, in O(n log n)."""

import numpy as np

from jaxsurv.nonparametric.risk_sets import RiskSets


def concordance(sets: RiskSets, weights: np.ndarray, risk: np.ndarray) -> float:
    """The weighted share of pairs in which the row that dies first has the higher risk.

    A pair is an event and a row of its stratum that outlives it. Equal risks count half.
    """
    point, (pool, _, last, _) = np.flatnonzero(sets.dead), sets.ties
    start = np.where(pool[point] > 0, last[pool[point]], point) + 1
    stop = np.full_like(start, len(pool))
    if sets.stratum is not None:
        stop = np.searchsorted(sets.stratum, sets.stratum[point], "right")
    ranks = np.unique(risk, return_inverse=True)[1][sets.row]
    signed = weights[sets.row] * (1 if sets.sign is None else sets.sign)
    own, own_rank, sums = signed[point], ranks[point], np.append([0], np.cumsum(signed))
    pairs, lower = own @ (sums[stop] - sums[start]), 0.0
    # A wavelet matrix: from the highest bit down, each event's range of points is narrowed to
    # those whose rank agrees with its own so far, and those that fall below it are counted.
    for bit in reversed(range(int(ranks.max()).bit_length())):
        zero, high = (ranks >> bit) & 1 == 0, (own_rank >> bit) & 1 == 1
        zeros = np.append([0], np.cumsum(zero))
        order = np.append(np.flatnonzero(zero), np.flatnonzero(~zero))
        ranks, signed = ranks[order], signed[order]
        sums, left, right = np.append([0], np.cumsum(signed)), zeros[start], zeros[stop]
        lower += (own * high) @ (sums[right] - sums[left])
        start = np.where(high, zeros[-1] + start - left, left)
        stop = np.where(high, zeros[-1] + stop - right, right)
    return float((lower + own @ (sums[stop] - sums[start]) / 2) / pairs) if pairs > 0 else np.nan

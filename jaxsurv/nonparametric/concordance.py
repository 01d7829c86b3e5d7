"""Concordance within risk sets, in O(n log n)."""

from typing import Any

import numpy as np

from jaxsurv.nonparametric.risk_sets import RiskSets
from jaxsurv.numerics.dominance import ranks, signed_sums
from jaxsurv.numerics.segments import group_sums, library, rows_at, running_sum


def concordance(
    sets: RiskSets, weights: Any, risk: Any, emphasis: Any = 1, changes: bool = True
) -> tuple[Any, Any]:
    """The weighted share of pairs in which the row that dies first has the higher risk.

    A pair is an event and a row of its stratum that outlives it. Equal risks count half.

    Args:
        emphasis: For each point, a further factor for the pairs of its event.
        changes: If False, the derivatives are None, which halves the work.

    Returns:
        The share, and each row's weight times the derivative by it.
    """
    xp, pool = library(sets, weights, risk), sets.ties.pool
    rank, own = rows_at(ranks(risk), sets.row), rows_at(weights, sets.row)
    own = own if sets.sign is None else own * sets.sign.astype(own.dtype)
    events = xp.where(sets.dead, own * emphasis, 0)

    def paired(rank: Any, group: Any, events: Any, own: Any) -> Any:
        """Each point's part in concordant less discordant pairs, and in all pairs."""
        if not changes:
            (later,) = signed_sums(rank, group, own)
            return xp.stack([events * later, events * _others(own, group, True)])
        later, earlier = signed_sums(rank, group, own, events)
        before, after = _others(events, group, False), _others(own, group, True)
        return xp.stack([events * later - own * earlier, events * after + own * before])

    parts = paired(rank, sets.stratum, events, own)
    # Events at one time are not compared.
    if xp is not np:
        run = xp.cumsum((pool != xp.roll(pool, 1)) | (pool == 0), dtype="int32")
        parts -= paired(rank, run, events, own)
    elif len(tied := np.flatnonzero(pool)):
        parts[:, tied] -= paired(*(a[tied] for a in (rank, pool, events, own)))
    excess, pairs = parts.sum(axis=1)
    pairs = xp.where(pairs > 1e-9 * events.sum() * weights.max(), pairs, np.nan)
    if not changes:
        return (1 + excess / pairs) / 2, None
    change = (parts[0] - excess / pairs * parts[1]) / pairs
    return (1 + excess / pairs) / 2, group_sums(change, sets.row, len(weights))


def _others(values: Any, group: Any, reverse: bool) -> Any:
    """For each item, the sum of those before it in its group, or after it."""
    if group is None or library(values, group) is not np:
        return running_sum(values, group, reverse) - values
    sums = np.concatenate([[0], np.cumsum(values)])
    edge = sums[np.searchsorted(group, group, "right" if reverse else "left")]
    return edge - sums[1:] if reverse else sums[:-1] - edge

"""Sorting exits and entries by time, and finding the events that are tied."""

from typing import Any, NamedTuple

import numpy as np

from jaxsurv.numerics.segments import (
    library,
    order_within,
    positions,
    rows_at,
    running_sum,
    with_rows,
)
from jaxsurv.outcome import TIE_TOLERANCE


class Ties(NamedTuple):
    """Two or more events at one time form a pool. Pool 0 stands for none."""

    #: Each point's pool.
    pool: Any
    #: The first and the last point of each pool. They are 0 in one that only fills a fixed shape.
    first: Any
    last: Any


class Ranking(NamedTuple):
    """Points by stratum and time. At one time, the events come first."""

    order: Any
    time: Any
    stratum: Any
    ties: Ties


def rank(time: Any, dead: Any, strata: Any) -> Ranking:
    """Sort the points, and merge times that differ only by rounding."""
    xp, order = library(time, dead, strata), order_within(time, strata)
    strata = None if strata is None else rows_at(strata, order)
    time = rows_at(time, order)
    same = time[1:] * (1 - TIE_TOLERANCE) <= time[:-1]
    if strata is not None:
        same &= strata[1:] == strata[:-1]
    yes = xp.ones(1, bool)
    fresh = xp.concatenate([yes, ~same])
    near = points = xp.arange(len(order), dtype="int32")
    if xp is np:  # Points that are alone at their time need no more work.
        near = np.flatnonzero(~fresh | np.concatenate([same, yes])).astype("int32")
    moved, fresh = rows_at(order, near), xp.concatenate([yes, rows_at(fresh, near[1:])])
    places, (pool, first, last) = _events_first(rows_at(dead, moved), fresh)
    places = rows_at(near, places)
    first, last = (xp.where(last > first, rows_at(near, a), 0) for a in (first, last))
    ties = Ties(with_rows(xp.zeros_like(points), places, pool), first, last)
    return Ranking(with_rows(order, places, moved), time, strata, ties)


def _events_first(dead: Any, fresh: Any) -> tuple[Any, Ties]:
    """Where each of some points goes among them, given where each time begins."""
    xp, size, flag = library(dead, fresh), len(dead), dead.astype("int32")
    moment, through = running_sum(fresh.astype("int32")) - 1, running_sum(flag)
    heads, zero = positions(fresh).astype("int32"), xp.zeros(1, "int32")
    earlier = rows_at(xp.concatenate([zero, through]), heads)
    count = xp.concatenate([earlier[1:], through[-1:]]) - earlier
    others = xp.arange(size, dtype="int32") - through + rows_at(earlier + count, moment)
    places = others + flag * (through + rows_at(heads - earlier - 1, moment) - others)

    tied = count > 1
    pools = positions(tied, size // 2)
    first, sizes = (xp.where(pools < len(tied), rows_at(a, pools), 0) for a in (heads, count - 1))
    pool = flag * rows_at(xp.where(tied, running_sum(tied.astype("int32")), 0), moment)
    return places, Ties(pool, *(xp.concatenate([zero, a]) for a in (first, first + sizes)))

"""Sorting exits and entries by time, and finding the events that are tied."""

from typing import Any, NamedTuple

import numpy as np

from jaxsurv.numerics.segments import (
    chosen,
    library,
    positions,
    rows_at,
    running_sum,
    with_rows,
)
from jaxsurv.numerics.shortcuts import unless
from jaxsurv.numerics.sorting import order_within
from jaxsurv.outcome import TIE_TOLERANCE


class Ties(NamedTuple):
    """Two or more events at one time form a pool. Pool 0 stands for none."""

    #: Each point's pool.
    pool: Any
    #: The first and the last point of each pool. They are 0 in one that only fills a fixed shape.
    first: Any
    last: Any
    #: The points that are in a pool, if they are few and were found on the host.
    members: Any = None


class Ranking(NamedTuple):
    """Points by stratum and time. At one time, the events come first."""

    order: Any
    time: Any
    stratum: Any
    dead: Any
    ties: Ties


def rank(time: Any, dead: Any, strata: Any) -> Ranking:
    """Sort the points, and merge times that differ only by rounding."""
    xp, order = library(time, dead, strata), order_within(time, strata, dead)
    strata = None if strata is None else rows_at(strata, order)
    time, dead = rows_at(time, order), rows_at(dead, order)
    same = time[1:] * (1 - TIE_TOLERANCE) <= time[:-1]
    if strata is not None:
        same &= strata[1:] == strata[:-1]
    follows, precedes = (xp.pad(same, ends) for ends in ((1, 0), (0, 1)))
    if xp is not np:

        def with_ties() -> tuple[Any, Any, Ties]:
            places = _events_first(dead, ~follows)
            moved, died = (with_rows(a, places, a) for a in (order, dead))
            return moved, died, _pools(same & died[1:] & died[:-1])

        none = xp.zeros(len(time) // 2 + 1, "int32")
        plain = order, dead, Ties(xp.zeros(len(time), "int32"), none, none)
        order, dead, ties = unless(same & (dead[1:] | dead[:-1]), with_ties, lambda: plain)
        return Ranking(order, time, strata, dead, ties)
    if (same & dead[1:] & ~dead[:-1]).any():
        near = np.flatnonzero(follows | precedes)
        places = near.take(_events_first(dead.take(near), ~follows.take(near)))
        order[places], dead[places] = order.take(near), dead.take(near)
    return Ranking(order, time, strata, dead, _pools(same & dead[1:] & dead[:-1]))


def _events_first(dead: Any, fresh: Any) -> Any:
    """Where each of some points goes among them, given where each time begins."""
    xp = library(dead, fresh)
    moment, through = running_sum(fresh.astype("int32")) - 1, running_sum(dead.astype("int32"))
    heads = positions(fresh).astype("int32")
    earlier = rows_at(xp.pad(through, (1, 0)), heads)
    by_end = xp.concatenate([earlier[1:], through[-1:]])
    others = xp.arange(len(dead), dtype="int32") - through + rows_at(by_end, moment)
    return xp.where(dead, through + rows_at(heads - earlier - 1, moment), others)


def _pools(tied: Any) -> Ties:
    """From whether each point and the next are tied events."""
    xp, points = library(tied), len(tied) + 1
    follows, precedes = (xp.pad(tied, ends) for ends in ((1, 0), (0, 1)))
    opens, inside = precedes & ~follows, precedes | follows
    first, last = (positions(mask, points // 2) for mask in (opens, follows & ~precedes))
    first, last = (
        xp.pad(xp.where(a < points, a, 0).astype("int32"), (1, 0)) for a in (first, last)
    )
    if xp is np and np.count_nonzero(inside) < points // 8:
        members = np.flatnonzero(inside).astype("int32")
        pool = with_rows(np.zeros(points, "int32"), members, np.cumsum(opens.take(members)))
        return Ties(pool, first, last, members)
    return Ties(chosen(inside, running_sum(opens.astype("int32")), 0), first, last)

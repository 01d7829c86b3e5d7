"""Who is at risk at each event. Every estimator that needs to know is built on this."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import jax
import numpy as np

from jaxsurv.nonparametric.ranking import Ties, rank
from jaxsurv.numerics.compiling import pad, round_up
from jaxsurv.numerics.segments import (
    chosen,
    group_sums,
    library,
    per_row,
    rows_at,
    running_sum,
    split_exactly,
    with_rows,
)
from jaxsurv.numerics.shortcuts import unless
from jaxsurv.outcome import Surv, tolerance

T = TypeVar("T")

_FEW_POOLS = 2**13


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class RiskSets:
    """Each row's exit, and its entry if there are any, as points in order of stratum and time.

    The rows stay in their own order. A sum over a risk set is a running sum back through the
    points, in which an exit adds its row and an entry takes it away. Methods that give a value for
    each point are right at the events, and those that take one expect 0 elsewhere.
    """

    time: Any
    stratum: Any
    #: Each point's row.
    row: Any
    #: Each point's sign, if there are entries.
    sign: Any
    #: Whether each row is an event, and has weight.
    died: Any
    #: Whether each point is an event.
    dead: Any
    #: `places`, if it has been worked out.
    _places: Any
    #: `Ties`; or None inside `shortly`, if there are none.
    ties: Any
    #: Whether tied events leave the risk set by equal shares, one after another.
    efron: bool = field(metadata={"static": True})

    @classmethod
    def of(
        cls, y: Surv, strata: Any = None, weights: Any = None, efron: bool = False
    ) -> "RiskSets":
        """A row is at risk on (entry, time]."""
        if y.has_intervals:
            raise ValueError(
                "Risk sets need exact or right-censored times, but this outcome has intervals. "
                "Use Surv(time, event), or a js.Parametric model."
            )
        xp, rows = library(y, strata, weights), len(y)
        time, strata = xp.asarray(y.lower), None if strata is None else xp.asarray(strata, "int32")
        died = dead = xp.asarray(y.event if weights is None else y.event & (weights > 0))
        if y.entry is not None:
            apart = time * (1 - 2 * tolerance(time.dtype))
            time = xp.concatenate([time, xp.where(y.entry > 0, xp.minimum(y.entry, apart), -1)])
            dead = xp.concatenate([died, xp.zeros_like(died)])
            strata = None if strata is None else xp.tile(strata, 2)
        order, time, strata, dead, ties = rank(time, dead, strata)
        row, sign = order, None
        if y.entry is not None:
            enters = (order >= rows).astype("int8")
            row, sign = order - enters.astype(order.dtype) * rows, 1 - 2 * enters
        places = None if xp is np and sign is None else _inverse(order)
        return cls(time, strata, row, sign, died, dead, places, ties, efron)

    @functools.cached_property
    def places(self) -> Any:
        """The point of each row's exit, and then of each row's entry."""
        return _inverse(self.row) if self._places is None else self._places

    @property
    def exit(self) -> Any:
        return self.places[: len(self.died)]

    @property
    def entry(self) -> Any:
        return None if self.sign is None else self.places[len(self.died) :]

    def for_fitting(self) -> "RiskSets":
        """Without times, and with as many pools as similar data have, to share compiled code."""
        pool, first, last, members = self.ties
        size = min(len(pool) // 2 + 1, round_up(max(len(first), _FEW_POOLS), 1))
        if members is not None and len(pool) > 4 * _FEW_POOLS:
            members = pad(members, round_up(max(len(members), _FEW_POOLS), 1), pool.argmin())
        else:
            members = None
        ties = Ties(pool, pad(first, size, 0), pad(last, size, 0), members)
        return replace(
            self, time=None, row=self.row.astype("int32"), _places=self.places, ties=ties
        )

    def shortly(self, function: Callable[["RiskSets"], T]) -> T:
        """`function(self)`. Sets that JAX ranked have room for many pools, and mostly none."""
        if self.time is None:
            return function(self)
        untied = replace(self, ties=None, efron=False)
        return unless(self.ties.pool > 0, lambda: function(self), lambda: function(untied))

    def pooled(self, values: Any) -> Any:
        """For each pool, the total of its points' values."""
        pool, first, _, members = self.ties
        if members is not None:
            values, pool = rows_at(values, members), rows_at(pool, members)
        return with_rows(group_sums(values, pool, len(first)), 0, 0)

    def _or_pools(self, values: Any, by_pool: Any, less: Any = None) -> Any:
        """Each point's value; or in a pool, the pool's, less the share `gone` of `less`."""
        xp, (pool, _, _, members) = library(values, self), self.ties
        few = xp is np and members is not None
        pool, points = (pool[members], members) if few else (pool, None)
        tied = rows_at(by_pool, pool)
        if less is not None:
            tied = tied - per_row(self.gone(values.dtype, points), values) * rows_at(less, pool)
        if few:
            return with_rows(values.copy(), members, tied)
        return xp.where(per_row(pool > 0, values), tied, values)

    def _sizes(self, dtype: Any) -> Any:
        return (self.ties.last - self.ties.first + 1).astype(dtype)

    def gone(self, dtype: Any, points: Any = None) -> Any:
        """For each point in a pool, or some of them, the share of the pool that comes before it."""
        pool, first = self.ties[:2]
        if points is None:
            points = library(self).arange(len(pool), dtype="int32")
        else:
            pool = rows_at(pool, points)
        return (points - rows_at(first, pool)).astype(dtype) * rows_at(1 / self._sizes(dtype), pool)

    def averaged(self, values: Any) -> Any:
        """A value for each point, with the mean of a pool at each of its points."""
        if self.ties is None:
            return values
        means = self.pooled(values) / per_row(self._sizes(values.dtype), values)
        return self._or_pools(values, means)

    def deaths(self, weights: Any) -> Any:
        """The weight of the event at each point. Tied events share their weights equally."""
        return self.averaged(chosen(per_row(self.dead, weights), rows_at(weights, self.row), 0))

    def sums(self, values: Any) -> Any:
        """For each point, the total of the rows that it and the points after it leave at risk."""
        values = rows_at(values, self.row)
        if self.sign is None:
            return running_sum(values, self.stratum, reverse=True)
        parts = split_exactly(per_row(self.sign.astype(values.dtype), values) * values)
        coarse, fine = (running_sum(part, self.stratum, reverse=True) for part in parts)
        return coarse + fine

    def after(self, sums: Any, points: Any) -> Any:
        """From `sums`, the total of the rows that are still at risk after some points."""
        if self.stratum is None and library(sums, points) is np and len(sums) > 1:
            return with_rows(sums[1:].take(points, 0, mode="clip"), points == len(sums) - 1, 0)
        following = points + 1
        more = following < len(sums)
        if self.stratum is not None:
            more &= rows_at(self.stratum, following) == rows_at(self.stratum, points)
        return chosen(per_row(more, sums), rows_at(sums, following), 0)

    def around_pools(self, sums: Any) -> tuple[Any, Any]:
        """From `sums`, the total at risk at each pool's time, with the pool and without it."""
        return rows_at(sums, self.ties.first), self.after(sums, self.ties.last)

    def totals(self, sums: Any) -> Any:
        """From `sums`, the total at risk at each event under the rule for ties."""
        if self.ties is None:
            return sums
        everyone, rest = self.around_pools(sums)
        return self._or_pools(sums, everyone, everyone - rest if self.efron else None)

    def at_risk(self, values: Any) -> Any:
        """For each event's point, the total of the rows that are at risk."""
        return self.totals(self.sums(values))

    def so_far(self, values: Any) -> list[Any]:
        """For each point, the total of the events that its row has met by then, in parts."""
        parts = [values] if self.sign is None else split_exactly(values)
        if self.ties is None:
            return [running_sum(part, self.stratum) for part in parts]
        results = []
        for part in parts:
            sums = running_sum(part, self.stratum)
            whole = rows_at(sums, self.ties.last)
            if self.efron and part is parts[-1]:
                whole -= self.pooled(per_row(self.gone(values.dtype), values) * values)
            results.append(self._or_pools(sums, whole))
        return results

    def between(self, so_far: list[Any]) -> Any:
        """For each row, the total at its exit less that at its entry."""
        if self.sign is None:
            return rows_at(so_far[0], self.exit)
        coarse, fine = (rows_at(part, self.exit) - rows_at(part, self.entry) for part in so_far)
        return coarse + fine

    def while_at_risk(self, values: Any) -> Any:
        """For each row, the total of the events at which it is at risk: `at_risk`, transposed."""
        return self.between(self.so_far(values))

    def at_event(self, values: Any) -> Any:
        """For each row that is an event, the mean over the events of its time; otherwise 0."""
        means = rows_at(self.averaged(values), self.exit)
        return library(means).where(per_row(self.died, means), means, 0)

    def heads(self) -> Any:
        """For each event's point, the first event of its time."""
        return self._or_pools(library(self).arange(len(self.row), dtype="int32"), self.ties.first)


def _inverse(order: Any) -> Any:
    xp = library(order)
    return with_rows(xp.empty(len(order), "int32"), order, xp.arange(len(order), dtype="int32"))

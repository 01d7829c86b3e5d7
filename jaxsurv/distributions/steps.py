"""Distributions whose cumulative hazard is a step function."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution, family, pick, verb
from jaxsurv.numerics.segments import library
from jaxsurv.outcome import tolerance


def _first_true(holds: Any, low: Array, high: Array, size: int) -> Array:
    """By bisection, the first index from `low` at which a rising condition holds, or `high`."""

    def halve(_: Any, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = (low + high) // 2
        left = holds(middle) | (low == high)
        return jnp.where(left, low, middle + 1), jnp.where(left, middle, high)

    return jax.lax.fori_loop(0, size.bit_length(), halve, (low, high))[0]


@family
class Steps(Distribution):
    """H(t) is a sum over pieces: a ratio times a right-continuous run of a shared table.

    It stays level after the last step. It has no density, so its hazard is NaN.
    """

    #: The table. `total` may hold several tables, one after another, for the same `time`.
    time: Any
    total: Any
    #: These have a last axis of pieces. A piece's run is from `first` to before `stop`, in the
    #: table numbered `table`.
    log_ratio: Any
    first: Any
    stop: Any
    table: Any = 0

    @property
    def _own(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("log_ratio", "first", "stop", "table")}

    @property
    def _shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*map(np.shape, self._own.values()))

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._shape[:-1]

    @property
    def breaks(self) -> None:
        return None

    def _indexed(self, shape: tuple[int, ...], index: Any) -> Self:
        shape, index = (*shape, self._shape[-1]), (*np.index_exp[index], slice(None))
        return replace(self, **{name: pick(a, shape, index) for name, a in self._own.items()})

    def with_axis(self) -> Self:
        return self[..., None]

    @verb
    def log_hazard(self, time: Any) -> Array:
        return self.cumulative_hazard(time) * jnp.nan

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        limit = time[..., None] * (1 + tolerance(time.dtype))
        runs = self.first.astype(int), self.stop.astype(int)
        first, stop, _ = jnp.broadcast_arrays(*runs, limit)
        after = _first_true(lambda i: self.time[i] > limit, first, stop, len(self.time))
        total = self.total[self.table.astype(int) * len(self.time) + after - 1]
        total = jnp.sum(jnp.where(after > first, total, 0) * jnp.exp(self.log_ratio), axis=-1)
        return jnp.where(jnp.isnan(time), jnp.nan, total)

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        return first_step_reaching(self, jnp.sort(self.time), total)

    @verb
    def mean(self) -> Array:
        """Infinite unless the curve reaches zero."""
        last = self.time.max()
        return jnp.where(self.survival(last) > 0, jnp.inf, self.rmst(last))

    @verb
    def rmst(self, tau: Any) -> Array:
        edges = jnp.concatenate([jnp.zeros(1, tau.dtype), jnp.maximum(jnp.sort(self.time), 0)])
        ends = jnp.append(edges[1:], jnp.inf)

        def add(area: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
            width, alive = (
                jnp.maximum(jnp.minimum(step[1], tau) - step[0], 0),
                self.survival(step[0]),
            )
            return area + jnp.where(alive == 0, 0, width * alive), None

        zeros = jnp.zeros(np.broadcast_shapes(self.batch_shape, tau.shape), tau.dtype)
        return jax.lax.scan(add, zeros, (edges, ends))[0]


def first_step_reaching(law: Distribution, times: Array, total: Array) -> Array:
    """The first of some sorted times at which H reaches `total`; infinite if there is none."""
    shape, target = np.broadcast_shapes(law.batch_shape, total.shape), total * (1 - 1e-12)
    low, high = jnp.zeros(shape, int), jnp.full(shape, len(times), int)
    found = _first_true(lambda i: law.cumulative_hazard(times[i]) >= target, low, high, len(times))
    result = jnp.maximum(jnp.append(times, jnp.inf)[found], 0)
    return jnp.where(jnp.isnan(total + law.cumulative_hazard(times[0])), jnp.nan, result)


class Baseline(NamedTuple):
    """A cumulative hazard for each stratum, at times sorted by stratum and then by time."""

    time: Any
    stratum: Any
    total: Any
    #: The linear predictor that `total` belongs to. At 0 it could overflow.
    level: Any = 0.0

    def runs(self, strata: Any) -> tuple[Any, Any]:
        """Where each stratum's part of the table starts and stops."""
        if (strata is None) != (self.stratum is None):
            raise ValueError("Give `strata` both in fitting and in predicting, or in neither.")
        if strata is None:
            return np.zeros(1, int), np.full(1, len(self.time))
        xp = library(self.stratum, strata)
        first, stop = (xp.searchsorted(self.stratum, strata, side) for side in ("left", "right"))
        return first, stop

    def distribution(self, predictor: Any, strata: Any = None) -> Steps:
        """The curves of rows with these linear predictors; NaN for an unknown stratum."""
        first, stop = self.runs(None if strata is None else strata[..., None].astype("int32"))
        log_ratio = jnp.where(first < stop, jnp.asarray(predictor - self.level)[..., None], jnp.nan)
        return Steps(self.time, self.total, log_ratio, first, stop)

"""A distribution that is given by the probability of each interval of time."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution, family, pick, verb
from jaxsurv.numerics.precision import matmul
from jaxsurv.outcome import tolerance

#: Up to this many, a triangular product is faster than `cumsum`.
_FEW_INTERVALS = 128


def interval_of(cuts: Any, time: Any) -> Any:
    """The number of cuts that each time has reached. A time on a cut is in the later interval."""
    time = time * (1 + tolerance(time.dtype))
    if isinstance(time, np.ndarray) and isinstance(cuts, np.ndarray):
        return np.searchsorted(cuts, time, "right").astype(np.int32)
    return jnp.searchsorted(
        cuts, time, "right", method="compare_all" if len(cuts) <= 64 else "scan"
    )


class _Within(NamedTuple):
    """A time's interval, and the shares of that interval's probability before and after it."""

    interval: Array
    width: Array
    before: Array
    after: Array
    #: How far the time is past the last cut.
    beyond: Array


@family
class Binned(Distribution):
    """The density is constant within each of [0, first cut), ..., and S is linear there.

    From the last cut on, the hazard is constant, at its mean over the second half of the time up
    to that cut.
    """

    cuts: Any
    #: The last axis has one more entry than `cuts`, and its probabilities sum to one.
    log_probability: Any

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return np.shape(self.log_probability)[:-1]

    @property
    def breaks(self) -> None:
        return None

    def _indexed(self, shape: tuple[int, ...], index: Any) -> Self:
        shape, index = (*shape, len(self.cuts) + 1), (*np.index_exp[index], slice(None))
        return replace(self, log_probability=pick(self.log_probability, shape, index))

    def with_axis(self) -> Self:
        return self[..., None]

    def stacked(self) -> Self:
        return replace(
            self, cuts=self.cuts[0], log_probability=jnp.moveaxis(self.log_probability, 0, -2)
        )

    @property
    def _starts(self) -> Array:
        return jnp.pad(self.cuts, (1, 0))

    @property
    def _mass(self) -> Array:
        return jnp.exp(self.log_probability)

    def _at(self, values: Array, index: Array) -> Array:
        """Each distribution's value for an interval."""
        shape = np.broadcast_shapes(values.shape[:-1], index.shape)
        values = values.reshape((1,) * (len(shape) + 1 - values.ndim) + values.shape)
        index = jnp.broadcast_to(index, shape)[..., None]
        return jnp.take_along_axis(values, index, axis=-1, mode="clip")[..., 0]

    def _earlier(self, values: Array) -> Array:
        """For each interval, the sum of those before it."""
        size = values.shape[-1]
        if size <= _FEW_INTERVALS:
            return matmul(values, np.tri(size, k=-1, dtype=values.dtype).T)
        sums = jnp.cumsum(values[..., :-1], axis=-1)
        return jnp.concatenate([jnp.zeros_like(sums[..., :1]), sums], axis=-1)

    def _later(self, values: Array) -> Array:
        return self._earlier(values[..., ::-1])[..., ::-1]

    def _within(self, time: Array) -> _Within:
        index = jnp.minimum(interval_of(self.cuts, time), len(self.cuts) - 1)
        start, end = self._starts[index], self.cuts[index]
        width = jnp.where(end > start, end - start, 1)
        after = jnp.where(end > start, jnp.clip((end - time) / width, 0, 1), 0)
        before = jnp.where(end > start, jnp.clip((time - start) / width, 0, 1), 1)
        return _Within(index, width, before, after, jnp.maximum(time - self.cuts[-1], 0))

    def _inside(self, at: _Within) -> tuple[Array, Array]:
        """S and 1 - S, at the time or at the last cut. Each is summed from its own small end."""
        mass = self._mass
        own, earlier, later = (
            self._at(a, at.interval) for a in (mass, self._earlier(mass), self._later(mass))
        )
        return later + own * at.after, earlier + own * at.before

    def _total(self, at: _Within) -> Array:
        alive, dead = self._inside(at)
        early = dead < 0.5
        alive = jnp.maximum(jnp.where(early, 1, alive), jnp.finfo(alive.dtype).tiny)
        return jnp.where(early, -jnp.log1p(-jnp.where(early, dead, 0)), -jnp.log(alive))

    @property
    def _rate(self) -> Array:
        """The hazard from the last cut on."""
        last = self.cuts[-1]
        rise = self._total(self._within(last)) - self._total(self._within(last / 2))
        return jnp.maximum(rise, jnp.finfo(rise.dtype).eps ** 2) / (last / 2)

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        at = self._within(time)
        return self._total(at) + self._rate * at.beyond

    @verb
    def survival(self, time: Any) -> Array:
        at = self._within(time)
        alive, dead = self._inside(at)
        return jnp.where(dead < 0.5, 1 - dead, alive) * jnp.exp(-self._rate * at.beyond)

    @verb
    def risk(self, time: Any) -> Array:
        at = self._within(time)
        alive, dead = self._inside(at)
        return jnp.minimum(dead - alive * jnp.expm1(-self._rate * at.beyond), 1)

    @verb
    def log_hazard(self, time: Any) -> Array:
        at = self._within(time)
        inside = self._at(self.log_probability, at.interval) - jnp.log(at.width) + self._total(at)
        past = interval_of(self.cuts, time) == len(self.cuts)
        return jnp.where(past, jnp.log(self._rate) + 0 * at.before, inside)

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        mass, dead, last = self._mass, -jnp.expm1(-total), self.cuts[-1]
        earlier = self._earlier(mass)
        index = jnp.sum(earlier[..., 1:-1] < dead[..., None], axis=-1)
        own = self._at(mass, index)
        share = (dead - self._at(earlier, index)) / jnp.where(own > 0, own, 1)
        inside = self._starts[index] + jnp.clip(share, 0, 1) * jnp.diff(self._starts)[index]
        excess = total - self._total(self._within(last))
        return jnp.where(excess > 0, last + excess / self._rate, inside)

    @verb
    def rmst(self, tau: Any) -> Array:
        at, mass, rate = self._within(tau), self._mass, self._rate
        later = self._later(mass)
        areas = (later + mass / 2) * jnp.diff(self._starts, append=self.cuts[-1:])
        height = self._at(later, at.interval) + self._at(mass, at.interval) * (1 - at.before / 2)
        part = jnp.diff(self._starts)[at.interval] * at.before * height
        endless = jnp.isinf(tau)
        tail = jnp.where(endless, 1, -jnp.expm1(-rate * jnp.where(endless, 0, at.beyond)))
        return self._at(self._earlier(areas), at.interval) + part + mass[..., -1] * tail / rate

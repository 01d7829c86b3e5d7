"""What every lifetime distribution can do, derived from its hazard."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.likelihood import Bounds, log_likelihood
from jaxsurv.numerics.precision import as_array, float_type, keeps_float64
from jaxsurv.numerics.quadrature import tanh_sinh
from jaxsurv.numerics.roots import increasing_root
from jaxsurv.numerics.special import log1mexp
from jaxsurv.outcome import Surv

F = TypeVar("F", bound=Callable[..., Any])


def verb(method: F) -> F:
    """Give a method its parameters and arguments as JAX arrays of one floating-point type."""

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        def gather(a: Any) -> Any:
            if isinstance(a, list):
                return as_array(a) * 1.0
            return a if isinstance(a, int | float) else as_array(a)

        given = jax.tree.map(gather, (self, args, kwargs), is_leaf=lambda a: isinstance(a, list))
        dtype = float_type(given)
        self, args, kwargs = jax.tree.map(lambda a: jnp.asarray(a, dtype), given)
        with jax.numpy_rank_promotion("allow"):
            return method(self, *args, **kwargs)

    return cast(F, keeps_float64(wrapper))


def pick(array: Any, shape: tuple[int, ...], index: Any) -> Any:
    """Index an array as if it had `shape`."""
    return (jnp if isinstance(array, jax.Array) else np).broadcast_to(array, shape)[index]


class Distribution(ABC):
    """A distribution of lifetimes, as an immutable pytree whose parameters broadcast.

    A family defines `log_hazard` and `cumulative_hazard`, and may override anything that it has
    in closed form. To serve in `Parametric`, it also defines `standard` and `ancillary`.
    """

    #: The parameters besides the time scale, in the order that `standard` takes them.
    ancillary: ClassVar[tuple[str, ...]] = ()
    #: Whether the density at time 0 is finite and positive, whatever the parameters.
    has_events_at_zero: ClassVar[bool] = False

    @classmethod
    def standard(cls, *predictors: Array) -> Self:
        """The member with unit time scale, from the logarithms of its ancillary parameters."""
        raise TypeError(f"{cls.__name__} needs a `standard` class method to be used in a model.")

    @abstractmethod
    def log_hazard(self, time: Any) -> Array:
        """log h(t)."""

    @abstractmethod
    def cumulative_hazard(self, time: Any) -> Array:
        """H(t) = -log S(t)."""

    def hazards(self, time: Array, log_time: Array, log_ratio: Any) -> tuple[Array, Array]:
        """log h(t) and H(t) for 0 < t < inf, with the hazard multiplied by exp(`log_ratio`).

        Likelihoods call only this, so a family can override it to share work.
        """
        return self.log_hazard(time) + log_ratio, self.cumulative_hazard(time) * jnp.exp(log_ratio)

    @verb
    def hazard(self, time: Any) -> Array:
        """h(t), the rate of events among those still at risk."""
        return jnp.exp(self.log_hazard(time))

    @verb
    def log_survival(self, time: Any) -> Array:
        """log S(t)."""
        return -self.cumulative_hazard(time)

    @verb
    def survival(self, time: Any) -> Array:
        """S(t) = P(T > t)."""
        return jnp.exp(-self.cumulative_hazard(time))

    @verb
    def risk(self, time: Any) -> Array:
        """P(T <= t), the distribution function."""
        return -jnp.expm1(-self.cumulative_hazard(time))

    @verb
    def log_risk(self, time: Any) -> Array:
        """log P(T <= t)."""
        return log1mexp(self.cumulative_hazard(time))

    @verb
    def log_density(self, time: Any) -> Array:
        """log f(t)."""
        total = self.cumulative_hazard(time)
        return jnp.where(total == jnp.inf, -jnp.inf, self.log_hazard(time) - total)

    @verb
    def density(self, time: Any) -> Array:
        """f(t) = h(t) S(t)."""
        return jnp.exp(self.log_density(time))

    @keeps_float64
    def log_likelihood(self, y: Surv) -> Array:
        """Each row's log-probability or log-density, given survival to its entry time."""
        dtype = float_type(self, y)
        law, y = jax.tree.map(lambda a: jnp.asarray(a, dtype), (self, y))
        return log_likelihood(law, Bounds.of(y), self.has_events_at_zero)

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        """The time at which H(t) reaches `total`; infinite if it never does."""
        inside = (total > 0) & (total < jnp.inf)
        target = jnp.log(jnp.where(inside, total, 1))

        def gap(log_time: Array) -> Array:
            return jnp.log(self.cumulative_hazard(jnp.exp(log_time))) - target

        start = self._log_time_near(jnp.exp(target))
        start = jnp.broadcast_to(start, jax.eval_shape(gap, start).shape)
        root = jnp.exp(increasing_root(gap, jax.lax.stop_gradient(start)))
        return jnp.where(inside, root, jnp.where(total >= 0, total, jnp.nan))

    def _log_time_near(self, total: Array) -> Array:
        """Where the search for `inverse_cumulative_hazard` starts."""
        return jnp.zeros_like(total)

    @verb
    def quantile(self, p: Any) -> Array:
        """The time by which a fraction `p` have had the event."""
        return self.inverse_cumulative_hazard(-jnp.log1p(-p))

    @verb
    def median(self) -> Array:
        """The time at which S(t) = 0.5."""
        return self.quantile(0.5)

    @verb
    def mean(self) -> Array:
        """The expected lifetime."""
        return self.rmst(jnp.inf)

    @verb
    def log_mean(self) -> Array:
        """The logarithm of the expected lifetime."""
        return jnp.log(self.mean())

    @verb
    def rmst(self, tau: Any) -> Array:
        """The restricted mean survival time: the area under S from 0 to `tau`.

        Without a closed form it integrates the quantile function, and is NaN if the tail is too
        heavy for that to converge.
        """
        inside = (tau > 0) & (tau < jnp.inf)
        horizon = jnp.where(inside, tau, 1)
        total = jnp.where(inside, self.cumulative_hazard(horizon), jnp.where(tau > 0, tau, 1))
        alive, dead = jnp.exp(-total), -jnp.expm1(-total)
        x, rest, weights = (a.reshape(-1, *[1] * total.ndim) for a in tanh_sinh(total.dtype))
        early = dead * x < 0.5
        totals = jnp.where(
            early, -jnp.log1p(-jnp.where(early, dead * x, 0)), -jnp.log(alive + dead * rest)
        )
        terms = weights * dead * self.inverse_cumulative_hazard(totals)
        area = terms.sum(axis=0) + horizon * alive
        unresolved = terms[-1] > jnp.finfo(area.dtype).eps ** 0.6 * area
        return jnp.where(tau > 0, jnp.where(unresolved, jnp.nan, area), 0 * tau)

    @keeps_float64
    def sample(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        """Random lifetimes: `shape` of them for each set of parameters, in leading axes."""
        total = jax.random.exponential(key, (*shape, *self.batch_shape), float_type(self))
        return self.inverse_cumulative_hazard(total)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape that the parameters broadcast to."""
        return np.broadcast_shapes(*map(np.shape, jax.tree.leaves(self)))

    def __getitem__(self, index: Any) -> Self:
        """Index the parameters together: `law[:, None].survival(times)` is rows x times."""
        return self._indexed(self.batch_shape, index)

    def with_axis(self) -> Self:
        """A new last axis on each parameter. Unlike indexing, it leaves shared ones shared."""
        return jax.tree.map(lambda a: jnp.asarray(a)[..., None] if jnp.ndim(a) else a, self)

    def stacked(self) -> Self:
        """From the result of a `vmap`: the same, with the mapped axis last among the batch's."""
        return jax.tree.map(lambda a: jnp.moveaxis(a, 0, -1), self)

    def _indexed(self, shape: tuple[int, ...], index: Any) -> Self:
        return jax.tree.map(lambda a: pick(a, shape, index), self)

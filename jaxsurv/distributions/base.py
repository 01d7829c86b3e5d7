"""What every lifetime distribution can do, derived from its hazard."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.integrals import integrate_hazard, integrate_survival
from jaxsurv.distributions.likelihood import Bounds, log_likelihood
from jaxsurv.distributions.recipe import Recipe, infer_recipe
from jaxsurv.numerics.compiling import jit
from jaxsurv.numerics.precision import as_array, at_top_level, float_type, keeps_float64
from jaxsurv.numerics.roots import increasing_root
from jaxsurv.numerics.special import log1mexp, safe_log
from jaxsurv.outcome import Surv

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


@dataclass_transform(eq_default=False, frozen_default=True)
def family(cls: type[T]) -> type[T]:
    """Make a subclass of `Distribution` an immutable dataclass and a pytree.

    Unlike `jax.tree_util.register_dataclass`, it tells classes with equally many fields apart.
    `jax.jit` can otherwise, now and then, run the code that it compiled for another of them.
    """
    cls = dataclasses.dataclass(frozen=True, eq=False)(cls)
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    static = [field.name for field in fields if field.metadata.get("static")]
    arrays = [field.name for field in fields if field.name not in static]

    def flatten(law: T) -> tuple[list[Any], tuple[Any, ...]]:
        children = [(jax.tree_util.GetAttrKey(name), getattr(law, name)) for name in arrays]
        return children, tuple(getattr(law, name) for name in static)

    def unflatten(fixed: tuple[Any, ...], children: Any) -> T:
        return cls(**dict(zip(static + arrays, (*fixed, *children), strict=True)))

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    return cls


def verb(method: F) -> F:
    """Give a method its parameters and arguments as JAX arrays of one floating-point type."""

    def call(given: Any, structure: int = 0) -> Any:
        dtype = float_type(given)
        self, args, kwargs = jax.tree.map(lambda a: jnp.asarray(a, dtype), given)
        with jax.numpy_rank_promotion("allow"):
            return method(self, *args, **kwargs)

    compiled = jit("structure")(call)

    def gather(a: Any) -> Any:
        if isinstance(a, list | int):
            return (as_array(a) if isinstance(a, list) else a) * 1.0
        return a if isinstance(a, float) else as_array(a)

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if jax.tree_util.all_leaves([self]):
            raise TypeError(f"Decorate the class {type(self).__name__} with @js.family.")
        given = jax.tree.map(gather, (self, args, kwargs), is_leaf=lambda a: isinstance(a, list))
        if not at_top_level():
            return call(given)
        # The hash differs between classes even where the structures compare equal; see `family`.
        return compiled(given, structure=hash(jax.tree.structure(self)))

    return cast(F, keeps_float64(wrapper))


def pick(array: Any, shape: tuple[int, ...], index: Any) -> Any:
    """Index an array as if it had `shape`."""
    return (jnp if isinstance(array, jax.Array) else np).broadcast_to(array, shape)[index]


class Distribution:
    """A distribution of lifetimes, as an immutable pytree whose parameters broadcast.

    A family is a subclass with the decorator `js.family` that defines `hazard` or `log_hazard`. It
    is faster with `cumulative_hazard` too, and may override anything else it has in closed form.

    In `Parametric`, every field gets a linear predictor. Or the family names those that do in
    `ancillary`, and has a class method `standard`, which makes the member with unit time scale from
    their logarithms.
    """

    #: The fields that may be negative, so that their predictors are not logarithms.
    unbounded: ClassVar[tuple[str, ...]] = ()
    #: Whether the density at time 0 is finite and positive, whatever the parameters.
    has_events_at_zero: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        for name in ("hazard", "log_hazard", "cumulative_hazard"):
            if name in vars(cls) and not hasattr(vars(cls)[name], "__wrapped__"):
                setattr(cls, name, verb(vars(cls)[name]))

    @classmethod
    def recipe(cls) -> Recipe:
        """How `Parametric` makes members of this family."""
        return infer_recipe(cls)

    @property
    def breaks(self) -> tuple[Any, ...] | None:
        """The times at which the hazard is not smooth, or None if there are very many."""
        return ()

    @verb
    def log_hazard(self, time: Any) -> Array:
        """log h(t)."""
        if type(self).hazard is Distribution.hazard:
            raise TypeError(f"{type(self).__name__} must define `hazard` or `log_hazard`.")
        return jnp.log(self.hazard(time))

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        """H(t) = -log S(t)."""
        return integrate_hazard(self, time)

    @verb
    def log_cumulative_hazard(self, time: Any) -> Array:
        """log H(t)."""
        return safe_log(self.cumulative_hazard(time))

    def hazards(self, time: Array, log_time: Array, log_ratio: Any) -> tuple[Array, Array]:
        """log h(t) and H(t) for 0 < t < inf, with the hazard multiplied by exp(`log_ratio`).

        Likelihoods call only this, so a family can override it to share work.
        """
        # Masked rows have times so small that the derivatives of a power would overflow.
        tiny = float(jnp.finfo(time.dtype).tiny)
        log_hazard = self.log_hazard(jnp.where(time < tiny**0.4, tiny**0.2, time))
        return log_hazard + log_ratio, self.cumulative_hazard(time) * jnp.exp(log_ratio)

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
        total = self.cumulative_hazard(time)
        slight = total < jnp.finfo(total.dtype).eps
        rest = log1mexp(jnp.where(slight, 1, total))
        return jnp.where(slight, self.log_cumulative_hazard(time), rest)

    def cdf(self, time: Any) -> Array:
        """Another name for `risk`."""
        return self.risk(time)

    def log_cdf(self, time: Any) -> Array:
        """Another name for `log_risk`."""
        return self.log_risk(time)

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
            return self._log_total_at(log_time) - target

        start = self._log_time_near(jnp.exp(target))
        start = jnp.broadcast_to(start, jax.eval_shape(gap, start).shape)
        root = increasing_root(gap, jax.lax.stop_gradient(start))
        never = root == jnp.inf
        time = jnp.where(never, jnp.inf, jnp.exp(jnp.where(never, 0, root)))
        return jnp.where(inside, time, jnp.where((total >= 0) & ~jnp.isnan(root), total, jnp.nan))

    def _log_total_at(self, log_time: Array) -> Array:
        """The function that `inverse_cumulative_hazard` inverts."""
        return self.log_cumulative_hazard(jnp.exp(log_time))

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
        """The restricted mean survival time: the area under S from 0 to `tau`."""
        return integrate_survival(self, tau)

    def remaining(self, time: Any) -> "Distribution":
        """The distribution of T - `time`, given T > `time`."""
        from jaxsurv.distributions.conditional import Remaining

        return Remaining(self, time)

    def given(self, time: Any) -> "Distribution":
        """The distribution of T, given T > `time`. Its times still run from the same origin."""
        from jaxsurv.distributions.conditional import Delayed

        return Delayed(self.remaining(time), time)

    def _rescaled(self, log_factor: Array) -> "Distribution | None":
        """The member whose lifetimes are exp(`log_factor`) times as long, if there is one."""
        return None

    def _multiplied(self, log_factor: Array) -> "Distribution | None":
        """The member whose hazard is exp(`log_factor`) times as high, if there is one."""
        return None

    @keeps_float64
    def sample(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        """Random lifetimes: `shape` of them for each set of parameters, in leading axes."""
        total = jax.random.exponential(key, (*shape, *self.batch_shape), float_type(self))
        return self.inverse_cumulative_hazard(total)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape that the parameters broadcast to."""
        parts = jax.tree.leaves(self, self._is_inner)
        return np.broadcast_shapes(
            *(a.batch_shape if self._is_inner(a) else np.shape(a) for a in parts)
        )

    def __getitem__(self, index: Any) -> Self:
        """Index the parameters together: `law[:, None].survival(times)` is rows x times."""
        return self._indexed(self.batch_shape, index)

    def with_axis(self) -> Self:
        """A new last axis on each parameter. Unlike indexing, it leaves shared ones shared."""
        return self._each(
            lambda law: law.with_axis(), lambda a: jnp.asarray(a)[..., None] if jnp.ndim(a) else a
        )

    def stacked(self) -> Self:
        """From the result of a `vmap`: the same, with the mapped axis last among the batch's."""
        return jax.tree.map(lambda a: jnp.moveaxis(a, 0, -1), self)

    def _indexed(self, shape: tuple[int, ...], index: Any) -> Self:
        return self._each(lambda law: law._indexed(shape, index), lambda a: pick(a, shape, index))

    def _is_inner(self, node: Any) -> bool:
        return node is not self and isinstance(node, Distribution)

    def _each(self, inner: Callable[[Any], Any], array: Callable[[Any], Any]) -> Self:
        """Apply one function to the distributions inside this one, and another to its arrays."""
        return jax.tree.map(
            lambda a: (inner if self._is_inner(a) else array)(a), self, is_leaf=self._is_inner
        )

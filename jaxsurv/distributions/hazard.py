"""A distribution that is given by a function."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution, verb
from jaxsurv.distributions.conditional import Remaining
from jaxsurv.distributions.integrals import integrate_hazard
from jaxsurv.numerics.precision import as_array


@jax.tree_util.register_pytree_node_class
class Hazard(Distribution):
    """Lifetimes with h(t) = `function(t, *args)`, which is integrated by quadrature.

    Args:
        function: Works on each element of `t`, and broadcasts with the rows on the last axis.
        args: Arrays with a value for each row, or distributions. The function may use other arrays
            too, but indexing the distribution needs them here.
        breaks: The times at which the hazard jumps or has a kink. Each is a number, or has a value
            for each row.

    Example:
        >>> js.Hazard(lambda t, x: jnp.exp(-0.5 * x * (t > 2)), treated, breaks=[2])
    """

    def __init__(self, function: Callable[..., Any], *args: Any, breaks: Sequence[Any] = ()):
        self.function, self._breaks = function, tuple(map(as_array, breaks))
        self.args = tuple(a if isinstance(a, Distribution) else as_array(a) for a in args)

    def tree_flatten(self) -> tuple[tuple[Any, Any], Any]:
        return (self.args, self._breaks), self.function

    @classmethod
    def tree_unflatten(cls, function: Any, children: Iterable[Any]) -> Self:
        self = object.__new__(cls)
        self.function, (self.args, self._breaks) = function, children
        return self

    @property
    def breaks(self) -> tuple[Any, ...]:
        return self._breaks

    @property
    def batch_shape(self) -> tuple[int, ...]:
        with jax.numpy_rank_promotion("allow"):
            own = jax.eval_shape(lambda args: self.function(jnp.ones(()), *args), self.args)
        return np.broadcast_shapes(super().batch_shape, own.shape)

    def _each(self, inner: Callable[[Any], Any], array: Callable[[Any], Any]) -> Self:
        first = super()._each(lambda law: law[(0,) * len(law.batch_shape)], lambda a: a.ravel()[0])
        if first.batch_shape:
            raise TypeError(
                "This js.Hazard's function uses arrays of its own, so its rows cannot be picked "
                "out. Pass them as arguments: js.Hazard(lambda t, x: ..., x)."
            )
        return super()._each(inner, array)

    @verb
    def hazard(self, time: Any) -> Array:
        value = jnp.asarray(self.function(time, *self.args), time.dtype)
        return jnp.where(time < 0, 0, jnp.where(value < 0, jnp.nan, value))

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        if not self.breaks:
            return integrate_hazard(self, time)
        edges = jnp.sort(jnp.stack(jnp.broadcast_arrays(0.0, *self.breaks, jnp.inf)).clip(0), 0)

        def add(total: Array, panel: Any) -> tuple[Array, None]:
            start, end = panel
            width = jnp.where(time <= start, 0, jnp.minimum(time, end) - start)
            return total + integrate_hazard(Remaining(self, start), width), None

        zeros = jnp.zeros(np.broadcast_shapes(self.batch_shape, time.shape), time.dtype)
        return jax.lax.scan(add, zeros, (edges[:-1], edges[1:]))[0]

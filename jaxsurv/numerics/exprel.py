"""What is left of exp(z) after the first terms of its series, smooth through z = 0."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array


def exprel(z: Array, terms: int = 1) -> Array:
    """(exp(z) - 1) / z; or with two `terms`, (exp(z) - 1 - z) / z ** 2."""
    return _derivative(z, terms, 0)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _evaluate(z: Array, terms: int, order: int) -> Array:
    series: Any = 0.0
    for n in reversed(range(8 if z.dtype == jnp.float32 else 14)):
        series = series * z + math.perm(n + order, order) / math.factorial(n + order + terms)
    # Each remainder is the one before it, less a constant, over z. Leibniz's rule does the rest.
    inverse, closed = 1 / z, [jnp.exp(z)] * (order + 1)
    for k in range(terms):
        for m in range(order + 1):
            closed[m] = (closed[m] - (m * closed[m - 1] if m else 1 / math.factorial(k))) * inverse
    return jnp.where(jnp.abs(z) < 0.5, series, closed[order])


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _derivative(z: Array, terms: int, order: int) -> Array:
    return _evaluate(z, terms, order)


@_derivative.defjvp
def _next_derivative(terms: int, order: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (z,), (change,) = primals, tangents
    return _derivative(z, terms, order), _derivative(z, terms, order + 1) * change

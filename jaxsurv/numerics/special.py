"""Small functions that stay accurate in the tails."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_TERMS_AT_ONCE = 16


def log1mexp(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """log(1 - exp(-x)) for x >= 0, accurate at both ends (Maechler, 2012)."""
    small = x < math.log(2)
    near_zero = jnp.log(-jnp.expm1(-jnp.where(small, x, 1)))
    return jnp.where(small, near_zero, jnp.log1p(-jnp.exp(-jnp.where(small, 1, x))))


def safe_log(x: Array) -> Array:
    """log(x), with a gradient of 0 where it is -inf."""
    return jnp.where(x == 0, -jnp.inf, jnp.log(jnp.where(x == 0, 1, x)))


def _gamma_series(a: Array, x: Array) -> Array:
    def extend(now: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, term, total = now
        for step in range(1, _TERMS_AT_ONCE + 1):
            term *= x * (1 / (a + count + step))
            total += term
        return count + _TERMS_AT_ONCE, term, total

    def unfinished(now: tuple[Array, ...]) -> Array:
        return jnp.any(now[1] > jnp.finfo(x.dtype).eps / 4 * now[2])

    first = jnp.exp(-x) * jnp.ones_like(a)
    return jax.lax.while_loop(unfinished, extend, (jnp.zeros((), x.dtype), first, first))[2]


@jax.custom_jvp
def scaled_lower_gamma(a: Array, x: Array) -> Array:
    """The integral of exp(-x * s ** (1 / a)) over s from 0 to 1, while exp(-x) is above zero.

    That is `gammainc(a, x) * gamma(a + 1) / x ** a`. Its series has only positive terms, and in
    long strides it is many times faster than `gammainc`.
    """
    return _gamma_series(a, x)


@scaled_lower_gamma.defjvp
def _scaled_lower_gamma_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # A loop has no reverse mode, so take both partial derivatives forwards.
    (a, x), (a_change, x_change) = primals, tangents
    value, by_a = jax.jvp(lambda a: _gamma_series(a, x), (a,), (jnp.ones_like(a),))
    return value, by_a * a_change - a / (a + 1) * scaled_lower_gamma(a + 1, x) * x_change


def weighted_median(
    values: Float[Array, " rows"], weights: Float[Array, " rows"]
) -> Float[Array, ""]:
    """The median that the rows would have if each were repeated by its weight."""
    order = jnp.argsort(values)
    running = jnp.cumsum(weights[order])
    half = running[-1] / 2
    middle = jnp.stack([jnp.sum(running < half), jnp.sum(running <= half)])
    return jnp.mean(values[order][middle])


def square_root(covariance: np.ndarray) -> np.ndarray:
    """Rows whose outer products sum to a covariance matrix."""
    # Factorising the correlations keeps every digit when the parameters' units differ.
    errors = np.sqrt(np.abs(np.diagonal(covariance)))
    divisor = np.where(errors > 0, errors, 1)
    values, vectors = np.linalg.eigh(covariance / np.outer(divisor, divisor))
    return (errors[:, None] * vectors * np.sqrt(np.maximum(values, 0))).T

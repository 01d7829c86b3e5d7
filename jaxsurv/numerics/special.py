"""Small functions that stay accurate in the tails."""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float


def log1mexp(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """log(1 - exp(-x)) for x >= 0, accurate at both ends (Maechler, 2012)."""
    small = x < math.log(2)
    near_zero = jnp.log(-jnp.expm1(-jnp.where(small, x, 1)))
    return jnp.where(small, near_zero, jnp.log1p(-jnp.exp(-jnp.where(small, 1, x))))


def weighted_median(
    values: Float[Array, " rows"], weights: Float[Array, " rows"]
) -> Float[Array, ""]:
    """The median that the rows would have if each were repeated by its weight."""
    order = jnp.argsort(values)
    running = jnp.cumsum(weights[order])
    half = running[-1] / 2
    middle = jnp.stack([jnp.sum(running < half), jnp.sum(running <= half)])
    return jnp.mean(values[order][middle])

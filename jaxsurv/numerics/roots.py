"""Roots of increasing functions."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

_MAX_STEPS = 200


def increasing_root(function: Callable[[Array], Array], start: Array) -> Array:
    """Solve `function(x) = 0` elementwise, where x is the logarithm of a positive number.

    Newton's method, with bisection when a step leaves the bracket. The root is +-inf where the
    function keeps its sign over the whole floating-point range, and NaN where it is undefined.
    Derivatives come from the implicit function theorem.
    """
    info = jnp.finfo(start.dtype)
    limit, tolerance = -math.log(info.tiny), float(info.eps) ** 0.75

    def solve(function: Callable[[Array], Array], start: Array) -> Array:
        def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
            x, low, high, _, count = state
            value, slope = jax.jvp(function, (x,), (jnp.ones_like(x),))
            low, high = jnp.where(value < 0, x, low), jnp.where(value < 0, high, x)
            newton = x - value / slope
            # Every eighth step bisects, so that Newton's method cannot cycle.
            settled = jnp.abs(newton - x) <= tolerance * (1 + jnp.abs(x))
            inside = (low < newton) & (newton < high) & (count % 8 != 7)
            new = jnp.where(settled | inside, newton, (low + high) / 2)
            new = jnp.where(jnp.isnan(value) & (count == 0), jnp.nan, new)
            moving = jnp.any(jnp.abs(new - x) > tolerance * (1 + jnp.abs(x)))
            return new, low, high, moving, count + 1

        edge = jnp.full_like(start, limit)
        first: tuple[Array, ...] = (start, -edge, edge, jnp.array(True), jnp.array(0))
        return jax.lax.while_loop(lambda s: s[3] & (s[4] < _MAX_STEPS), step, first)[0]

    def divide(linear: Callable[[Array], Array], change: Array) -> Array:
        slope = linear(jnp.ones_like(change))
        return change / jnp.where(slope == 0, 1, slope)  # It is level where there is no root.

    root = jax.lax.custom_root(function, start, solve, divide)
    return jnp.where(jnp.abs(root) > limit - 1, jnp.sign(root) * jnp.inf, root)

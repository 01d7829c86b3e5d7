"""L-BFGS for a loss whose coordinates are already whitened, at one evaluation a step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxsurv.numerics.precision import matmul

_MEMORY, _SMALLEST_FRACTION = 10, 1e-6


class Descent(NamedTuple):
    """The last point that was accepted, and the step being tried from it."""

    point: Array
    value: Array
    gradient: Array
    memory: Any
    direction: Array
    fraction: Array
    steps: Array


def descend(
    evaluate: Callable[[Array], tuple[Array, Array]], start: Array, tolerance: Any, max_steps: int
) -> Descent:
    """Minimise until the gradient's norm is below `tolerance`, shortening steps that fail.

    optax's line searches compile for longer, and stall on the rounding error of float32.
    """
    scaler, eps = optax.scale_by_lbfgs(_MEMORY), jnp.finfo(start.dtype).eps

    def step(now: Descent) -> Descent:
        point = now.point + now.fraction * now.direction
        value, gradient = evaluate(point)
        promised = 1e-4 * now.fraction * matmul(now.gradient, now.direction)
        slack = 16 * eps * (1 + jnp.abs(value))
        accepted = (value <= now.value + promised + slack) & jnp.isfinite(value + gradient.sum())

        def onward() -> Descent:
            scaled, memory = scaler.update(gradient, now.memory, point)
            # Where the loss is not convex, the memory can point uphill.
            direction = -jnp.where(matmul(scaled, gradient) > 0, scaled, gradient)
            return Descent(
                point, value, gradient, memory, direction, jnp.ones_like(value), now.steps
            )

        after = jax.lax.cond(accepted, onward, lambda: now._replace(fraction=now.fraction / 4))
        return after._replace(steps=now.steps + 1)

    def going(now: Descent) -> Array:
        unsettled = ~(jnp.linalg.norm(now.gradient) <= tolerance)
        return unsettled & (now.steps < max_steps) & (now.fraction > _SMALLEST_FRACTION)

    far, one = jnp.array(jnp.inf, start.dtype), jnp.ones((), start.dtype)
    memory = jax.tree.map(lambda a: a.astype(start.dtype) if a.ndim else a, scaler.init(start))
    zeros = jnp.zeros_like(start)
    return jax.lax.while_loop(
        going, step, Descent(start, far, zeros + 1, memory, zeros, one, jnp.int32(0))
    )

"""Damped Newton's method as an optax transformation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from jaxsurv.numerics.inverse import positive_inverse
from jaxsurv.numerics.precision import matmul
from jaxsurv.numerics.shortcuts import unless


class NewtonState(NamedTuple):
    """The last point that was accepted, and the step being tried from it."""

    anchor: Array
    value: Array
    direction: Array
    fraction: Array  #: Of `direction`; halved after each failure.
    radius: Array  #: The most that a coordinate may move in one step.
    accepted: Array  #: Whether the latest point became the anchor.
    decrement: Array  #: Twice the fall in value that the full step promises.
    inflation: Array  #: Each coordinate's variance inflation; infinite at a saddle.
    free: Array  #: The coordinates that are not held at a bound.


def _newton_step(
    point: Array, gradient: Array, hessian: Array, sign: Array | None
) -> tuple[Array, Array, Array]:
    """The step, the variance inflation factors, and which coordinates are free."""
    diagonal = jnp.abs(jnp.diagonal(hessian))
    diagonal = jnp.where(diagonal > 0, diagonal, 1)
    scale, free = jax.lax.rsqrt(diagonal), jnp.ones(point.shape, bool)
    if sign is not None:
        # Bertsekas (1982): a coordinate that its own Newton step takes to the bound goes there.
        free = ~((sign * gradient > 0) & (sign * (point - gradient / diagonal) <= 0))
        scale = jnp.where(free, scale, 0)
    scaled = hessian * jnp.outer(scale, scale) + jnp.diag(jnp.where(free, 0, 1).astype(scale.dtype))
    floor = 16 * jnp.finfo(point.dtype).eps

    def anywhere() -> tuple[Array, Array]:
        """Absolute curvatures make the step point downhill where the function is not convex."""
        vectors, values = jax.lax.linalg.eigh(scaled, symmetrize_input=False)
        inverse = matmul(vectors / jnp.maximum(jnp.abs(values), floor)[None], vectors.T)
        return inverse, jnp.where(values[0] < -(floor**0.5), jnp.inf, jnp.diagonal(inverse))

    convex = positive_inverse(scaled)
    doubtful = ~(jnp.trace(convex) * floor**0.5 < 1)
    inverse, inflation = unless(doubtful, anywhere, lambda: (convex, jnp.diagonal(convex)))
    return jnp.where(free, -scale * matmul(inverse, scale * gradient), -point), inflation, free


def newton(radius: float = 1.0) -> optax.GradientTransformationExtraArgs:
    """Newton's method for minimisation, halving the step until the value falls.

    Each update costs one evaluation: if the value has risen, the update leads back to half of the
    previous step. Besides the gradient, `update` takes `value`, and either `hessian` (over the
    flattened parameters) or `value_fn`. With `sign` it keeps `sign * params >= 0`; `slack` is a
    rise in value that counts as rounding error.

    Args:
        radius: The most that any coordinate moves at first. It doubles as steps succeed.
    """

    def init(params: Any) -> NewtonState:
        point = ravel_pytree(params)[0]
        zeros, one = jnp.zeros_like(point), jnp.ones((), point.dtype)
        far, no = one * jnp.inf, jnp.array(False)
        return NewtonState(point, far, zeros, one, one * radius, no, far, zeros, zeros == 0)

    def update(
        grads: Any,
        state: NewtonState,
        params: Any,
        *,
        value: Array,
        hessian: Array | None = None,
        value_fn: Any = None,
        sign: Array | None = None,
        slack: Any = 0.0,
        **_: Any,
    ) -> tuple[Any, NewtonState]:
        point, unravel = ravel_pytree(params)
        gradient = ravel_pytree(grads)[0]
        if hessian is None:
            hessian = jax.hessian(lambda flat: value_fn(unravel(flat)))(point)
        direction, inflation, free = _newton_step(point, gradient, hessian, sign)
        decrement = -matmul(gradient, direction)
        slack += 16 * jnp.finfo(point.dtype).eps * jnp.abs(value)
        accepted = (value <= state.value + slack) & jnp.isfinite(value + decrement)
        moved = jnp.abs(point - state.anchor).max()
        reach = jnp.where(moved > 0.9 * state.radius, 2 * state.radius, state.radius)
        # From a start that is not convex, a whole step usually overshoots.
        wary = jnp.isinf(state.value) & jnp.isinf(inflation[0])
        fraction = jnp.minimum(1, jnp.where(wary, reach / 2, reach) / jnp.abs(direction).max())
        onward = NewtonState(
            point, value, direction, fraction, reach, accepted, decrement, inflation, free
        )
        back = state._replace(fraction=state.fraction / 2, accepted=accepted)
        state = jax.tree.map(lambda a, b: jnp.where(accepted, a, b), onward, back)
        target = project(state.anchor + state.fraction * state.direction, sign)
        return unravel(target - point), state

    return optax.GradientTransformationExtraArgs(init, update)


def project(point: Array, sign: Array | None) -> Array:
    """The nearest point with `sign * point >= 0`."""
    return point if sign is None else jnp.where(sign * point < 0, 0, point)

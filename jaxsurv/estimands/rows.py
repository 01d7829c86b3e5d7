"""Each row's own curve."""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxsurv.distributions.mixture import Mixture
from jaxsurv.estimands.verbs import AREA_COST, Verb, ask
from jaxsurv.models.design import Design, Params
from jaxsurv.models.parametric import Parametric
from jaxsurv.numerics.batching import Batched, on_cpu
from jaxsurv.numerics.compiling import FAST_RUN, ONE_CORE, jit
from jaxsurv.numerics.precision import matmul

#: How many values a core works on at once. An accelerator takes far more.
_BLOCK_CELLS, _WIDER = 2**17, 2**8


def _curves(
    model: Any, verb: Verb, params: Params, x: Design, predictors: list[Array], points: Array
) -> Float[Array, "points rows"]:
    if verb == "predictor":
        result = predictors[0][None]
    elif verb.startswith("parameter:"):
        law = model.from_predictors(params, x, predictors)
        result = model.own_parameter(law, verb.partition(":")[2]).reshape(1, -1)
    else:
        result = ask(model.from_predictors(params, x, predictors), verb, points[:, None])
    return jnp.broadcast_to(result, (len(points), len(x)))


@functools.cache
def values(model: Any, verb: Verb) -> Batched:
    """Takes draws, a transposed design and points, and gives draws x points x rows."""

    def curves(params: Params, x: Design, points: Array) -> Array:
        x = x.take(jnp.transpose)
        return _curves(model, verb, params, x, model.predictors(params, x), points)

    return Batched(curves, in_axes=(0, None, None))


@jit("model", "verb", "norm", options=FAST_RUN | ONE_CORE)
def changes(
    model: Any, verb: Verb, params: Params, directions: Any, x: Design, points: Any, norm: bool
) -> Float[Array, "directions points rows"]:
    """The derivatives along some directions of the flattened parameters, or their `norm`.

    A row's curve is differentiated only by its own few predictors. The design is transposed, as
    that of a table lies in memory.
    """
    (flat, unravel), x = ravel_pytree(params), x.take(jnp.transpose)
    predictors, along = jax.linearize(lambda p: model.predictors(unravel(p), x), flat)

    def shifted(shifts: list[Array]) -> Array:
        moved = [own + shift[..., None] for own, shift in zip(predictors, shifts, strict=True)]
        return _curves(model, verb, params, x, moved, points)

    slopes = jax.jacfwd(shifted)([jnp.zeros(own.shape[:-1], own.dtype) for own in predictors])
    moves = jax.vmap(along)(directions)
    if norm and moves[0].ndim == 2:  # The few predictors' covariances serve for all points.
        pairs = itertools.combinations_with_replacement(range(len(moves)), 2)
        variance: Any = sum(
            (1 + (j != k)) * _inner(moves[j], moves[k])[None] * slopes[j] * slopes[k]
            for j, k in pairs
        )
        return jnp.sqrt(jnp.abs(variance))[None]
    total: Any = sum(
        move[:, None] * slope[None]
        if move.ndim == 2
        else matmul(move.transpose(2, 0, 1), slope.transpose(1, 2, 0)).transpose(1, 2, 0)
        for move, slope in zip(moves, slopes, strict=True)
    )
    return jnp.sqrt(jnp.sum(total**2, axis=0, keepdims=True)) if norm else total


def _inner(left: Array, right: Array) -> Array:
    """Of each pair of columns. A single one pairs with all."""
    if left.shape[1] == 1:
        left, right = right, left
    if right.shape[1] == 1:
        return matmul(right[:, 0], left)
    return matmul(jnp.ones(len(left), left.dtype), left * right)


def block_rows(verb: Verb, params: Params, points: int, directions: int) -> int:
    """How many rows to work on at once."""
    intervals = np.size(params.get("bias", 0))
    cost = points * (AREA_COST if verb in ("rmst", "mean") else 1) + intervals
    cost += directions * (points + intervals) // 4 + 3
    return 2 ** max(6, (_BLOCK_CELLS * (1 if on_cpu() else _WIDER) // cost).bit_length() - 1)


@jit("model")
def proper(model: Parametric, params: Params, x: Design) -> Array:
    """Whether each row's spline is a distribution."""
    design = model.design(x)
    predictors = design.predictors(params, params["knots"].dtype)
    return jnp.broadcast_to(model.proper(design, predictors, params["knots"]), len(x))


@jit("model")
def predictive(model: Parametric, draws: Params, x: Design) -> Mixture:
    """Each row's distribution, averaged over the draws."""
    return Mixture(jax.vmap(lambda params: model.distribution(params, x))(draws).stacked())

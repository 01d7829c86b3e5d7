"""Each row's own curve."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxsurv.distributions.mixture import Mixture
from jaxsurv.estimands.verbs import Verb, ask
from jaxsurv.models.design import Design, Params
from jaxsurv.models.parametric import Parametric
from jaxsurv.numerics.batching import Batched
from jaxsurv.numerics.compiling import FAST_RUN, jit


def _curves(
    model: Parametric, verb: Verb, params: Params, x: Design, points: Array
) -> Float[Array, "rows points"]:
    design = model.design(x)
    if verb == "predictor":
        result = design.predictors(params, points.dtype)[0][:, None]
    elif verb.startswith("parameter:"):
        law = model.distribution(params, design)
        result = model.own_parameter(law, verb.partition(":")[2]).reshape(-1, 1)
    else:
        result = ask(model.distribution(params, design).with_axis(), verb, points[None])
    return jnp.broadcast_to(result, (len(x), len(points)))


@functools.cache
def values(model: Parametric, verb: Verb) -> Batched:
    """Takes draws, a design and points, and gives draws x rows x points."""
    return Batched(functools.partial(_curves, model, verb), in_axes=(0, None, None))


@jit("model", "verb", options=FAST_RUN)
def changes(
    model: Parametric, verb: Verb, params: Params, directions: Any, x: Design, points: Any
) -> Float[Array, "directions rows points"]:
    """The derivatives along some directions of the flattened parameters."""
    flat, unravel = ravel_pytree(params)

    def along(direction: Array) -> Array:
        return jax.jvp(
            lambda p: _curves(model, verb, unravel(p), x, points), (flat,), (direction,)
        )[1]

    return jax.vmap(along)(directions)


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

"""The questions that can be put to a distribution."""

from typing import Any, Literal

import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution

Verb = Literal[
    "survival", "risk", "hazard", "cumulative_hazard", "quantile", "mean", "rmst", "predictor"
]
#: About how many times as much work as a probability an area under a curve can be.
AREA_COST = 32


def ask(law: Distribution, verb: Verb, points: Any) -> Array:
    """One verb at some times or probabilities. The mean is the same at all of them."""
    if verb == "mean":
        return jnp.broadcast_arrays(law.mean(), points)[0]
    return getattr(law, verb)(points)

"""Variances that allow for clusters, sampling weights or a wrong likelihood."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsurv.inference.objective import Clusters, Objective
from jaxsurv.numerics.inverse import positive_inverse
from jaxsurv.numerics.precision import matmul


def invert(hessian: Float[Array, "u u"], free: Bool[Array, " u"]) -> Float[Array, "u u"]:
    """The inverse information, with no variance for coordinates that are held at a bound."""
    both, identity = jnp.outer(free, free), jnp.eye(len(free), dtype=hessian.dtype)
    return jnp.where(both, positive_inverse(jnp.where(both, hessian, identity)), 0)


def sandwich(objective: Objective, u: Array, bread: Array, cluster: Clusters | None) -> Array:
    """bread @ (the outer products of each cluster's total score) @ bread, as in R's survival."""
    scores = objective.scores(u, cluster)
    return matmul(bread, matmul(matmul(scores.T, scores), bread))

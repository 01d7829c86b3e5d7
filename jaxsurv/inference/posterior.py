"""A posterior density, its modes, and where to start chains on it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.inference.data import Data
from jaxsurv.inference.objective import Clusters, Model, Objective
from jaxsurv.inference.priors import Prior
from jaxsurv.inference.sandwich import invert, sandwich
from jaxsurv.inference.solve import run_newton
from jaxsurv.inference.status import Status
from jaxsurv.numerics.precision import matmul

_MODE_STEPS = 60
_RIVAL_LOG_MASS = 5.0


class Adjustment(NamedTuple):
    """The log-likelihood becomes `magnitude` times its value at centre + stretch @ (u - centre)."""

    centre: Array
    stretch: Array
    magnitude: Array


class Target(NamedTuple):
    """The density to sample."""

    objective: Objective
    prior: Prior
    adjustment: Adjustment | None
    status: Array

    @classmethod
    def of(cls, model: Model, data: Data, priors: Mapping[str, Any]) -> "Target":
        objective = data.objective(model).cached().given(priors)
        # With proper priors, data without events still have a posterior.
        status = jnp.where(objective.status == Status.NO_EVENTS.value, 0, objective.status)
        adjustment = None
        if data.robust is not False:
            identity = jnp.eye(len(objective.start), dtype=objective.start.dtype)
            unchanged = Adjustment(objective.start, identity, identity[0, 0])
            adjustment, own = data.choose(
                lambda: _curvature_adjustment(objective, data.cluster), lambda: (unchanged, status)
            )
            status = jnp.where(status == Status.CONVERGED.value, own, status)
        return cls(objective, objective.prior(priors), adjustment, status)

    def potential(self, z: Array) -> Array:
        """Minus the log posterior density, up to a constant."""
        u, log_prior = self.prior.constrain(self.objective, z.astype(self.objective.start.dtype))
        if self.adjustment is None:
            loss = self.objective.loss(u)
        else:
            centre, stretch, magnitude = self.adjustment
            loss = magnitude * self.objective.loss(centre + matmul(stretch, u - centre))
        return (loss - log_prior).astype(z.dtype)

    def params(self, z: Array) -> Any:
        """The model's parameters at a position."""
        u, _ = self.prior.constrain(self.objective, z.astype(self.objective.start.dtype))
        return self.objective.params(u)


def symmetric_power(matrix: Array, power: float) -> Array:
    """A power of a symmetric matrix, through the absolute values of its eigenvalues."""
    vectors, values = jax.lax.linalg.eigh(matrix, symmetrize_input=False)
    values = jnp.maximum(jnp.abs(values), jnp.finfo(matrix.dtype).eps * jnp.abs(values).max())
    return matmul(vectors * (values**power)[None], vectors.T)


def _curvature_adjustment(objective: Objective, cluster: Clusters | None) -> Any:
    """Give the likelihood the curvature of the inverse sandwich (Chandler and Bate, 2007).

    A power removes the average excess of variance, and a stretch about the maximum the rest.
    """
    found = run_newton(objective.derivatives, objective.start, objective.size)
    variance = sandwich(objective, found.u, invert(found.hessian, found.free), cluster)
    root, inverse_root = (symmetric_power(found.hessian, power) for power in (0.5, -0.5))
    excess = matmul(root, matmul(variance, root))
    magnitude = 1 / jnp.diagonal(excess).mean()
    stretch = matmul(inverse_root, matmul(symmetric_power(magnitude * excess, -0.5), root))
    extremes = jnp.linalg.eigvalsh(excess)
    too_few = extremes[0] < jnp.finfo(excess.dtype).eps ** 0.5 * extremes[-1]
    status = jnp.where(too_few & (found.status == 0), Status.INVALID_DATA.value, found.status)
    return Adjustment(found.u, stretch, magnitude), status


def find_modes(target: Target, chains: int) -> tuple[Array, Array, Array]:
    """A mode for each chain, and the potential and curvature at the main one.

    If a second mode has noticeable mass, the last chain gets it. Chains that cannot cross between
    the two then disagree, and R-hat shows it.
    """

    def derivatives(z: Array, _: Any) -> tuple[Array, Array, Array]:
        # The Hessian only guides the sampler, and differences compile in a third of the time.
        steps = jnp.finfo(z.dtype).eps ** 0.5 * (1 + jnp.abs(z))
        points = z[None] + jnp.eye(len(z) + 1, len(z), dtype=z.dtype) * steps[None]
        values, slopes = jax.lax.map(jax.value_and_grad(target.potential), points)
        hessian = (slopes[:-1] - slopes[-1:]) / steps[:, None]
        return values[-1], slopes[-1], (hessian + hessian.T) / 2

    def climb(start: Array) -> tuple[Array, Array, Array, Array]:
        size = jnp.maximum(target.objective.size, 1)
        found = run_newton(derivatives, start, size, max_steps=_MODE_STEPS, enough=0.01)
        curvatures = jax.lax.linalg.eigh(found.hessian, symmetrize_input=False)[1]
        log_mass = -found.loss - jnp.log(jnp.abs(curvatures)).sum() / 2
        log_mass = jnp.where(jnp.isfinite(log_mass), log_mass, -jnp.inf)
        return found.u, found.loss, found.hessian, log_mass

    modes, potentials, hessians, log_mass = jax.lax.map(
        climb, target.prior.starts(target.objective)
    )
    best = jnp.argmax(log_mass)
    chosen = jnp.full(chains, best)
    if len(modes) > 1 and chains > 1:
        gaps = modes - modes[best][None]
        distinct = jnp.sum(matmul(gaps, hessians[best]) * gaps, axis=1) > 1
        rivals = jnp.where(distinct, log_mass, -jnp.inf)
        matters = (jnp.arange(chains) == chains - 1) & (
            rivals.max() > log_mass[best] - _RIVAL_LOG_MASS
        )
        chosen = jnp.where(matters, jnp.argmax(rivals), best)
    return modes[chosen], potentials[best], hessians[best]

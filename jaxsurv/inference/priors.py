"""Priors, and the unconstrained coordinates in which a posterior is sampled."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float
from numpyro.distributions import Distribution, biject_to

from jaxsurv.numerics.precision import cast


class Prior(ABC):
    """A pytree that maps the sampler's position `z` to an objective's `u`."""

    @abstractmethod
    def starts(self, objective: Any) -> Float[Array, "starts z"]:
        """Positions from which to look for the posterior's modes."""

    @abstractmethod
    def constrain(self, objective: Any, z: Array) -> tuple[Array, Array]:
        """`u`, and the log prior density of `z`, up to a constant."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class InObjective(Prior):
    """For an objective whose loss already includes its priors."""

    #: What the user chose of them.
    given: dict[str, Any]

    def starts(self, objective: Any) -> Array:
        return objective.start[None]

    def constrain(self, objective: Any, z: Array) -> tuple[Array, Array]:
        return z, jnp.zeros((), z.dtype)


def check_priors(priors: Mapping[str, Any] | None) -> dict[str, Any]:
    """The priors as a dict, if each is a continuous NumPyro distribution."""
    for name, prior in (priors or {}).items():
        if not isinstance(prior, Distribution) or prior.support.is_discrete:
            raise TypeError(
                f"The prior for {name!r} must be a continuous NumPyro distribution, such as "
                f"numpyro.distributions.Normal(0, 1); got {prior!r}."
            )
    return dict(priors or {})


def from_unconstrained(prior: Any, z: Array) -> tuple[Array, Array]:
    """A value in the prior's support, and the log density that the prior gives to `z`."""
    transform = biject_to(prior.support)
    value = transform(z)
    return value, prior.log_prob(value) + transform.log_abs_det_jacobian(z, value)


def to_unconstrained(prior: Any, *candidates: Array) -> Array:
    """The position of the first candidate inside the prior's support, or else zero."""
    positions = [biject_to(prior.support).inv(candidate) for candidate in candidates]
    usable = [
        jnp.isfinite(position) & (prior.support(candidate) & prior.support(candidate * 0.999))
        for position, candidate in zip(positions, candidates, strict=True)
    ]
    return jnp.select(usable, positions, 0)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class NamedPriors(Prior):
    """One prior for each entry of a dict of parameters."""

    priors: dict[str, Any]
    position: dict[str, Array]

    @classmethod
    def of(cls, params: Any, priors: Mapping[str, Any]) -> "NamedPriors":
        if not isinstance(params, Mapping) or set(params) != set(priors):
            names = list(params) if isinstance(params, Mapping) else "a dict of parameters"
            raise ValueError(
                f"This model has no default priors, so `priors` needs one for each of {names}; "
                f"got {list(priors)}."
            )
        priors = cast(dict(priors), ravel_pytree(params)[0].dtype)
        return cls(priors, {name: to_unconstrained(priors[name], params[name]) for name in params})

    def starts(self, objective: Any) -> Array:
        return ravel_pytree(self.position)[0][None]

    def constrain(self, objective: Any, z: Array) -> tuple[Array, Array]:
        positions, total = ravel_pytree(self.position)[1](z), jnp.zeros((), z.dtype)
        params = type(objective.template)()
        for name, template in objective.template.items():
            params[name], density = from_unconstrained(self.priors[name], positions[name])
            check_shape(name, self.priors[name], np.shape(template))
            total += density.sum()
        return ravel_pytree(params)[0], total


def check_shape(name: str, prior: Any, shape: tuple[int, ...]) -> None:
    """Refuse a prior that is neither scalar nor of its parameter's shape."""
    own = prior.shape()
    if own != shape[len(shape) - len(own) :]:
        raise ValueError(f"The prior for {name!r} has shape {own}, but the parameter has {shape}.")

"""The coordinates in which a regression's posterior is sampled."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.inference.priors import Prior, from_unconstrained, to_unconstrained
from jaxsurv.models.design import Design
from jaxsurv.models.linear import Linear
from jaxsurv.models.priors import PredictorPriors, pick, resolve
from jaxsurv.models.scaling import Scaling
from jaxsurv.numerics.precision import cast

_MOST_TERMS_TO_ENUMERATE = 5


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class RegressionPrior(Prior):
    """`z` is laid out like `u`, with a monotonic term's coefficient and simplex for its steps.

    Unless a prior is bounded, `z` belongs to standardised and fully centred columns, whatever
    scale the prior is stated on. That keeps the posterior of `z` close to normal.
    """

    parts: dict[str, PredictorPriors]

    @classmethod
    def of(cls, objective: Linear, priors: Mapping[str, Any]) -> "RegressionPrior":
        return cls(resolve(objective, cast(dict(priors), objective.start.dtype)))

    def starts(self, objective: Linear) -> Array:
        """The likelihood's start, with each monotonic effect nudged in each direction."""
        pieces = []
        for prefix, z in zip(objective.parts, objective.split(objective.start), strict=True):
            for entry in self.parts[prefix].entries:
                if not entry.unbounded:
                    nudge = pick(self.parts[prefix].units, entry.covers) / 8
                    value = pick(z, entry.covers) * 8 * nudge
                    value = jnp.exp(value) if entry.natural else value
                    inside = to_unconstrained(entry.prior, value, value + nudge, value - nudge)
                    z = z.at[np.array(entry.covers)].set(inside)
            pieces.append(z)
        steps = objective.monotonic_terms
        heads, count = steps & (steps.cumsum(axis=1) == 1), len(steps)
        directions = [(1,) * count, (-1,) * count]
        if count <= _MOST_TERMS_TO_ENUMERATE:
            directions = list(itertools.product([1, -1], repeat=count))
        start = jnp.concatenate(pieces)
        return start[None] + (np.array(directions) @ heads / 8).astype(start.dtype)

    def constrain(self, objective: Linear, z: Array) -> tuple[Array, Array]:
        parts, shares = list(objective.parts.items()), objective.split(z)
        total = jnp.zeros((), z.dtype)
        # An anchored predictor comes last, because its intercept depends on the others.
        for a in sorted(range(len(parts)), key=lambda a: a == objective.anchored):
            shift = objective.time_shift(jnp.concatenate(shares)) if a == objective.anchored else 0
            (prefix, part), scaling = parts[a], objective.scalings[a]
            linear, density = _constrain(self.parts[prefix], part, scaling, shares[a], shift)
            total, shares[a] = total + density, linear / objective.unit(a)
        return jnp.concatenate(shares), total


def _simplex(z: Array) -> tuple[Array, Array]:
    """The logarithms of weights that sum to one, and the log Jacobian."""
    log_weights = jax.nn.log_softmax(jnp.pad(z, (0, 1)))
    return log_weights, log_weights.sum()


def _constrain(
    priors: PredictorPriors, part: Design, scaling: Scaling, z: Array, time_shift: Any
) -> tuple[Array, Array]:
    """One predictor's coefficients of its standardised columns, and their log prior density."""
    values, total, columns = z * priors.units, jnp.zeros((), z.dtype), np.arange(len(z))
    bounded, theirs = np.zeros((2, len(z)), bool)
    for entry in priors.entries:
        theirs |= np.isin(columns, entry.covers) & (entry.name is not None)
        if not entry.unbounded:
            value, density = from_unconstrained(entry.prior, pick(z, entry.covers))
            values = values.at[np.array(entry.covers)].set(
                jnp.log(value) if entry.natural else value
            )
            total, bounded = total + density.sum(), bounded | np.isin(columns, entry.covers)

    pieces, done = [], 0
    for entry, (_, steps) in zip(priors.simplexes, part.monotonic, strict=True):
        (head,) = entry.covers
        log_weights, log_jacobian = _simplex(z[head + 1 : head + steps])
        total += log_jacobian
        if entry.name is not None:
            total += entry.prior.log_prob(jnp.exp(log_weights))
        pieces += [values[done:head], values[head] * steps * jnp.exp(log_weights)]
        done = head + steps
    linear = jnp.concatenate([*pieces, values[done:]])

    # `gap` is the fully centred intercept less the one that its prior describes. That one has the
    # monotonic terms at their lowest level, as in brms. A user's prior is at time 1, and if it is
    # on the levels of a factor, at zero covariates.
    centring = scaling.centre * linear
    monotonic = jnp.where(part.steps, centring, 0).sum()
    gap = jnp.where(
        theirs, (centring.sum() if part.stand_ins else monotonic) + time_shift, monotonic
    )
    gap = jnp.where(part.anchors, gap, 0)
    stated = values - jnp.where(bounded, 0, gap)
    for entry in priors.entries:
        if entry.unbounded:
            total += entry.prior.log_prob(pick(stated, entry.covers)).sum()
    return (linear + jnp.where(bounded, gap, 0)) * scaling.scale, total

"""Which prior each coefficient gets: the user's, or a default that follows the data's scale."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpyro import distributions as dist
from numpyro.distributions import constraints

from jaxsurv.distributions.recipe import Parameter
from jaxsurv.inference.priors import check_shape
from jaxsurv.models.linear import Linear
from jaxsurv.models.regression import Regression
from jaxsurv.numerics.precision import matmul
from jaxsurv.numerics.special import weighted_median

_MAIN_SCALE, _ANCILLARY_LEVEL_SCALE, _ANCILLARY_EFFECT_SCALE = 2.5, 1.5, 0.5
_MAD_TO_SD = 1.4826


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Entry:
    """One prior, and the columns of a predictor's matrix that it covers.

    A monotonic term's first column stands for its coefficient, or for its simplex.
    """

    prior: Any
    covers: tuple[int, ...] = field(metadata={"static": True})
    #: The user's name for the prior, or None for a default.
    name: str | None = field(default=None, metadata={"static": True})
    #: Whether the prior is on exp(intercept), the ancillary parameter itself.
    natural: bool = field(default=False, metadata={"static": True})

    @property
    def unbounded(self) -> bool:
        return not self.natural and self.prior.support in (
            constraints.real,
            constraints.real_vector,
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PredictorPriors:
    """The priors of one linear predictor."""

    entries: list[Entry]
    simplexes: list[Entry]
    #: For each column, the coefficient that gives its term a standard deviation of one.
    units: Array


def resolve(objective: Linear, given: Mapping[str, Any]) -> dict[str, PredictorPriors]:
    """The priors of each predictor, by its prefix."""
    parts = {prefix: _resolve_part(objective, prefix, given) for prefix in objective.parts}
    used = {entry.name for part in parts.values() for entry in (*part.entries, *part.simplexes)}
    known = [name for prefix, part in objective.parts.items() for name in part.shapes(prefix)]
    if unknown := set(given) - used - set(known):
        raise ValueError(
            f"No parameter takes the prior {sorted(unknown)}. This model has {known}; "
            "a single coefficient is written 'coef[0]'."
        )
    return parts


def _resolve_part(objective: Linear, prefix: str, given: Mapping[str, Any]) -> PredictorPriors:
    part, dtype = objective.parts[prefix], objective.start.dtype
    covariates, heads = np.unique(part.sources, return_index=True)
    groups: dict[str | bool, list[int]] = {}  # By name, or for defaults by being an intercept.
    for j, column in zip(covariates.tolist(), heads.tolist(), strict=True):
        names = [f"{prefix}coef[{j}]", f"{prefix}coef"]
        if j < 0:
            names = [f"{prefix}intercept", prefix[:-1]]
            if all(name in given for name in names):
                raise ValueError(f"The priors {names} are for the same parameter; give one.")
        chosen = next((name for name in names if name in given), bool(part.anchors[column]))
        groups.setdefault(chosen, []).append(column)

    units, entries = _units(objective, prefix), []
    for name, columns in groups.items():
        if isinstance(name, str):
            natural = name == prefix[:-1] and _parameter(objective, prefix).log
            if natural and not hasattr(given[name].support, "lower_bound"):
                raise ValueError(
                    f"{name} is positive, so its prior must be, as Gamma is. "
                    f"A prior on its logarithm is '{prefix}intercept'."
                )
            check_shape(name, given[name], (len(columns),))
            entries.append(Entry(given[name], tuple(columns), name, natural))
        elif name:
            entries.append(Entry(_default_level(objective, prefix), tuple(columns)))
        else:
            scale = _ANCILLARY_EFFECT_SCALE if prefix else _MAIN_SCALE
            entries.append(Entry(dist.Normal(0.0, scale * pick(units, columns)), tuple(columns)))

    simplexes = []
    for j, steps in part.monotonic:
        key, column = f"{prefix}simplex[{j}]", int(np.argmax(part.sources == j))
        prior = given.get(key, dist.Dirichlet(jnp.ones(steps, dtype)))
        if prior.support is not constraints.simplex or prior.shape() != (steps,):
            raise ValueError(f"The prior for {key!r} must be a Dirichlet with {steps} weights.")
        simplexes.append(Entry(prior, (column,), key if key in given else None))
    return PredictorPriors(entries, simplexes, units)


def pick(vector: Array, columns: Any) -> Array:
    """`vector[columns]` as slices, which compile and differentiate faster than a gather."""
    runs = np.split(np.asarray(columns), np.flatnonzero(np.diff(columns) != 1) + 1)
    return jnp.concatenate([vector[run[0] : run[-1] + 1] for run in runs])


def _units(objective: Linear, prefix: str) -> Array:
    part, weights = objective.parts[prefix], objective.weights / objective.weights.sum()
    number = list(objective.parts).index(prefix)
    spread = objective.scalings[number].scale
    for j, _ in part.monotonic:
        levels = part.spread(jnp.asarray(part.x[:, j], weights.dtype))
        variance = matmul(weights, (levels - matmul(weights, levels)) ** 2)
        spread = jnp.where(part.sources == j, jnp.where(variance > 1e-9, variance**0.5, 1), spread)
    return objective.unit(number) / spread


def _parameter(objective: Linear, prefix: str) -> Parameter:
    assert isinstance(objective, Regression)
    return objective.model.roles.parameters[list(objective.parts).index(prefix) - 1]


def _default_level(objective: Linear, prefix: str) -> Any:
    """The prior of an intercept, at average covariates. For a log time it is that of brms."""
    assert isinstance(objective, Regression)
    if prefix:
        number, parameter = list(objective.parts).index(prefix), _parameter(objective, prefix)
        level = number == objective.anchored or parameter.time > 0 or parameter.hazard
        scale = _MAIN_SCALE if level and not parameter.vanishes else _ANCILLARY_LEVEL_SCALE
        return dist.Normal(objective.origins[number], scale * objective.unit(number))
    design, time = objective.design, objective.y.time
    weights, shift = jnp.where(time > 0, objective.weights, 0), 0.0
    if design.offset is not None:
        shift = matmul(weights, design.spread(design.offset).astype(time.dtype)) / weights.sum()  # type: ignore[assignment]
    if objective.model.risk_sign > 0:
        return dist.StudentT(3.0, -shift, _MAIN_SCALE)
    log_time = jnp.log(time)
    middle = weighted_median(log_time, weights)
    spread = _MAD_TO_SD * weighted_median(jnp.abs(log_time - middle), weights)
    return dist.StudentT(3.0, middle.round(1) - shift, jnp.maximum(spread.round(1), _MAIN_SCALE))

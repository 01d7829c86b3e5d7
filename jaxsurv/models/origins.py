"""Where each ancillary predictor starts, and in what units it moves, so that both suit the data."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.recipe import Parameter
from jaxsurv.models.scaling import Summary


class Roles(NamedTuple):
    """What a model's predictors stand for."""

    #: The parameter of each predictor after the main one.
    parameters: tuple[Parameter, ...] = ()
    #: The number of a predictor whose intercept describes a time that may be far from the data.
    anchored: int | None = None
    #: If the main predictor has no intercept, and the parameters can take up a change in its level:
    #: the exponent with which each does.
    absorbing: tuple[float, ...] = ()
    #: Whether one reverse pass gives the derivatives faster than a forward one for each pair.
    reverse: bool = False

    @property
    def has_units(self) -> bool:
        return any(not p.log and (p.time or p.hazard or p.unit) for p in self.parameters)

    def origins(self, data: Summary, risk_sign: int, knots: Any) -> tuple[Array, Array]:
        """Each predictor's start and its unit. An anchored one describes the mean follow-up."""
        log_rate = risk_sign * data.level
        found: list[tuple[Any, Any]] = [(data.level, 1)]
        for number, parameter in enumerate(self.parameters, 1):
            power = parameter.time + parameter.hazard
            # A time is about as long as follow-up, but a slope matters across its spread.
            size = parameter.hazard * log_rate + power * (
                data.log_time if power > 0 else data.log_spread
            )
            if parameter.log or number == self.anchored:
                size = log_rate if number == self.anchored else size
                found.append((size + (np.log(parameter.start) if parameter.log else 0), 1))
            else:
                unit = jnp.exp(size) if parameter.unit is None else parameter.unit(knots)
                found.append((parameter.start * unit, unit))
        starts, units = (jnp.array(a, data.level.dtype) for a in zip(*found, strict=True))
        return starts + jnp.where(np.arange(len(found)) == self.anchored, data.log_time, 0), units

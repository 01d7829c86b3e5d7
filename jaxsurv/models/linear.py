"""What the objectives of all models of linear predictors share."""

import itertools
from collections import OrderedDict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.inference.objective import Objective
from jaxsurv.models.design import Design
from jaxsurv.models.scaling import Scaling
from jaxsurv.numerics.precision import matmul

if TYPE_CHECKING:
    from jaxsurv.inference.priors import Prior

MAX_MONOTONIC_TERMS = 8


class Linear(Objective):
    """`u` holds each predictor's coefficients on standardised columns, one after another."""

    design: Design
    weights: Array
    scalings: list[Scaling]
    #: The number of the predictor that has a `time_shift`.
    anchored: int | None = None

    @property
    def parts(self) -> dict[str, Design]:
        return self.design.parts

    def split(self, u: Array) -> list[Array]:
        """Each predictor's share of `u`."""
        return jnp.split(u, np.cumsum([len(part.sources) for part in self.parts.values()])[:-1])

    def unit(self, number: int) -> Any:
        """What a change of 1 in `u` is to one of the predictors."""
        return 1

    def time_shift(self, u: Array) -> Any:
        """What `u` adds to the `anchored` intercept, besides centring."""
        return 0

    def _linear(self, u: Array) -> Array:
        """The coefficients of the standardised columns."""
        return u

    def _coefficients(self, u: Array) -> list[Array]:
        """Each predictor's coefficients of the columns as they were given."""
        shares = zip(self.parts.values(), self.scalings, self.split(self._linear(u)), strict=True)
        found = []
        for part, scaling, own in shares:
            slopes = own / scaling.scale
            found.append(slopes - jnp.where(part.anchors, matmul(scaling.centre, slopes), 0))
        return found

    def params(self, u: Array) -> "OrderedDict[str, Array]":
        params: OrderedDict[str, Array] = OrderedDict()
        for (prefix, part), linear in zip(self.parts.items(), self._coefficients(u), strict=True):
            params.update(part.collapse(linear, prefix))
        return params

    @property
    def monotonic_terms(self) -> np.ndarray:
        """For each monotonic term, which coordinates of `u` are its steps."""
        parts = list(self.parts.values())
        terms = [
            np.concatenate([(other.sources == j) & (other is part) for other in parts])
            for part in parts
            for j, _ in part.monotonic
        ]
        return np.array(terms, bool).reshape(len(terms), len(self.start))

    @property
    def signs(self) -> np.ndarray | None:
        terms = self.monotonic_terms
        terms = terms[terms.sum(axis=1) > 1]
        if len(terms) > MAX_MONOTONIC_TERMS:
            raise ValueError(
                f"Maximum likelihood tries both directions of each monotonic term, so it takes at "
                f"most {MAX_MONOTONIC_TERMS} of them; got {len(terms)}. Sample this model instead."
            )
        if not len(terms):
            return None
        return np.array(list(itertools.product([1, -1], repeat=len(terms)))) @ terms

    def prior(self, priors: Mapping[Any, Any]) -> "Prior":
        from jaxsurv.models.coordinates import RegressionPrior

        return RegressionPrior.of(self, priors)

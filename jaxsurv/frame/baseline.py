"""Predictions of parametric models, which also give the family's own parameters."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.frame.curves import Predictions
from jaxsurv.frame.estimate import Estimate
from jaxsurv.frame.source import Source
from jaxsurv.frame.specification import Population, Specification
from jaxsurv.frame.uncertainty import IntervalMethod, Parameters


class FamilyPredictions(Predictions):
    """One curve for each row of a table; see `Fit.predict`."""

    def parameter(self, name: str) -> Estimate:
        """One of the family's own parameters, such as `"shape"`, for each curve.

        If the model's form takes a row out of the family, it is that of the row's baseline.
        """
        names = self._specification.model.own_parameters
        if name not in names:
            raise ValueError(f"The family has the parameters {list(names)}, not {name!r}.")
        verb: Any = f"parameter:{name}"
        estimate = self._estimate(verb, name, 0.0, "positive" if names[name] else "real", None)
        if estimate.is_posterior or not names[name] or estimate.value.any():
            return estimate
        held = Source.of(Parameters.point(self._parameters.first), estimate._source.values, None)
        return replace(estimate, _source=held, _range="real")  # At a bound, it has no error.

    def parameters(
        self, level: float = 0.95, method: IntervalMethod = "equal_tailed"
    ) -> pd.DataFrame:
        """A table of every `parameter`, with its standard error and interval."""
        names = self._specification.model.own_parameters
        tables = {name: self.parameter(name).to_frame(level, method) for name in names}
        return pd.concat(tables, names=["parameter"]).droplevel(1)

    @classmethod
    def at_origin(cls, specification: Specification, parameters: Parameters) -> "FamilyPredictions":
        """The curve at covariates and offsets of zero."""
        if any(predictor.stand_ins for predictor in specification.predictors.values()):
            raise ValueError(
                "A factor takes the place of an intercept, so no row has covariates of zero. Use "
                "predict() with a row for each level."
            )
        parts = {
            name: predictor.design_of(np.zeros((1, len(predictor.names)), specification.dtype))
            for name, predictor in specification.predictors.items()
        }
        design = parts.pop("").replace(ancillary=parts)
        self = cls(specification, parameters, Population({}, pd.RangeIndex(1)), design)
        self._curves, self._note = pd.DataFrame(index=[0]), " at zero covariates"
        return self

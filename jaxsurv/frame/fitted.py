"""What maximum-likelihood fits and posteriors have in common."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.frame.curves import Curves, Predictions
from jaxsurv.frame.marginal import Marginal
from jaxsurv.frame.marker import MarkerFit
from jaxsurv.frame.patient import plot_patient
from jaxsurv.frame.predicting import Predicting
from jaxsurv.frame.specification import Population
from jaxsurv.frame.uncertainty import Parameters


class Fitted(Predicting):
    """A model with parameters that was fitted to a table."""

    @abstractmethod
    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One row for each parameter."""

    @abstractmethod
    def _parameters(self) -> Parameters:
        """The estimates and their uncertainty."""

    @abstractmethod
    def _description(self) -> list[str]:
        """How the model was fitted, for the head of its printed form."""

    @property
    def _terms(self) -> pd.Index:
        return pd.Index([p.name for p in self._specification.parameters], name="term")

    @property
    def markers(self) -> dict[str, MarkerFit]:
        """The mixed model behind each blup() or blup_slope() of the formula."""
        history = self._specification.history
        return {name: fit for name, (fit, _) in (history.smoothers if history else {}).items()}

    def _predictions(self, population: Population) -> Predictions:
        return Predictions(self._specification, self._parameters(), population)

    def _marginal(self, population: Population, *options: Any) -> Curves:
        return Marginal(self._specification, self._parameters(), population, *options)

    plot_patient = plot_patient

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """exp(coefficient) with its interval, in a column named for the kind of ratio that it is.

        A term is left out if its ratio changes with time because it also moves the shape, or is in
        tt().
        """
        model, (main, *others) = self._specification.model, self._specification.predictors.values()
        varying = {name for other in others for names in other.inputs for name in names}
        if getattr(model, "form", None) == "mean":
            varying = set()
        varying |= {name for term in main.terms if term.varying for name in term.inputs}
        levels = set(main.stand_ins)
        names = [
            name
            for name, term in zip(main.names, main.owners, strict=True)
            if name not in levels and not term.inputs & varying
        ]
        table = self.summary(level).loc[names]
        middle = "median" if "median" in table else "estimate"
        with np.errstate(over="ignore"):
            ratios = table[[middle, "conf_low", "conf_high"]].apply(np.exp)
        return ratios.rename(columns={middle: model.effect.replace(" ", "_")})

    def _heading(self) -> list[str]:
        specification = self._specification
        formulas = [
            f"log {name} ~ {formula.split('~')[-1].strip()}" if name else formula
            for name, formula in specification.formulas.items()
        ]
        size = f"{self.model}: {self._size}"
        return [*formulas, size, *self._notes, *self._description(), *self._meanings()]

    def _meanings(self) -> list[str]:
        """How to read the printed table."""
        specification = self._specification
        model, article = specification.model, "an" if specification.model.effect[0] == "o" else "a"
        meaning = f"exp(coefficient) is {article} {model.effect}"
        notes = [f"{meaning}; see ratios()."]
        if specification.bands is not None or (
            len(specification.formulas) > 1 and model.form != "mean"
        ):
            notes = [f"{meaning} only for the terms in ratios()."]
        if specification.bands is not None:
            notes.append("tt(x) is how the effect of x changes with time; see hazard_ratio().")
        notes += [f"{name}: terms are on log {name}." for name in specification.predictors if name]
        if any(parameter.is_weight for parameter in specification.parameters):
            notes.append(
                "mo(x) is the average step; mo(x)[level] is the share of the step up to it."
            )
        return notes

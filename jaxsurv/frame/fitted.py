"""What maximum-likelihood fits and posteriors have in common."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.frame.baseline import FamilyPredictions
from jaxsurv.frame.checks import Checked
from jaxsurv.frame.curves import Curves, Predictions
from jaxsurv.frame.marginal import Marginal
from jaxsurv.frame.marker import MarkerFit
from jaxsurv.frame.patient import plot_patient
from jaxsurv.frame.specification import Population
from jaxsurv.frame.uncertainty import Parameters
from jaxsurv.models.parametric import Parametric


class Fitted(Checked):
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
        kind = FamilyPredictions if self._is_parametric else Predictions
        design = self._job.problem.x if population is self._population else None
        if design is not None and any(part.rows is not None for part in design.parts.values()):
            design = None
        return kind(self._specification, self._parameters(), population, design)

    _has_estimates = True

    @property
    def _is_parametric(self) -> bool:
        return isinstance(self._specification.model, Parametric)

    @property
    def knots(self) -> np.ndarray:
        """The times of a spline's knots, or of the cuts between pieces."""
        draws = self._parameters().draws
        return np.array(draws.get("knots", draws.get("cuts", [[]]))[0])

    def baseline(self) -> Any:
        """The curve at covariates and offsets of zero, not at their means; one for each stratum.

        For a parametric model, its `parameters()` are those of the family.
        """
        return self._centred(lambda model: model._baseline())

    def _baseline(self) -> Curves:
        if not self._is_parametric:
            raise ValueError("Only parametric and Cox models have a baseline. Use predict().")
        return FamilyPredictions.at_origin(self._specification, self._parameters())

    def _marginal(self, population: Population, *options: Any) -> Curves:
        return Marginal(self._specification, self._parameters(), population, *options)

    plot_patient = plot_patient

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """exp(coefficient) with its interval, in a column named for the kind of ratio that it is.

        A term is left out if its ratio changes with time because it also moves the shape, or is in
        tt().
        """
        return self._ratios(self.summary(level))

    def _ratios(self, summary: pd.DataFrame) -> pd.DataFrame:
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
        table = summary.loc[names]
        middle = "median" if "median" in table else "estimate"
        with np.errstate(over="ignore"):
            ratios = table[[middle, "conf_low", "conf_high"]].apply(np.exp)
        return ratios.rename(columns={middle: model.effect.replace(" ", "_")})

    def plot_forest(
        self,
        terms: Any = None,
        level: float = 0.95,
        *,
        ax: Any = None,
        save: str | Path | None = None,
    ) -> Any:
        """The `ratios` with their intervals, in a row for each of up to 60 coefficients."""
        from jaxsurv.plots.terms import forest

        return forest(chosen_terms(self.ratios(level), terms, 60), level, ax=ax, save=save)

    def _table(self) -> pd.DataFrame:
        table = self.summary()
        return table.join(self._ratios(table).iloc[:, :1].dropna(axis=1, how="all"))

    def _linked(self, name: str) -> str:
        """What an ancillary parameter's predictor is."""
        return f"log {name}" if self._specification.model.ancillary[name].log else name

    @property
    def _formulas(self) -> list[str]:
        return [
            f"{self._linked(name)} ~ {formula.split('~')[-1].strip()}" if name else formula
            for name, formula in self._specification.formulas.items()
        ]

    def _heading(self) -> list[str]:
        size = f"{self.model}: {self._size}"
        return [*self._formulas, size, *self._notes, *self._description(), *self._meanings()]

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
        if not specification.predictors[""].names:
            notes = []
        logs = [name for name in specification.predictors if name and self._linked(name) != name]
        if logs:
            notes.append(f"{', '.join(logs)}: terms are on the log scale.")
        if self._is_parametric and model.recipe.knots and self._has_estimates:
            times = ", ".join(map("{:.4g}".format, self.knots))
            notes += [f"The {model.recipe.knots[0]} are at {times}."] * bool(times)
        if any(parameter.is_weight for parameter in specification.parameters):
            notes.append(
                "mo(x) is the average step; mo(x)[level] is the share of the step up to it."
            )
        return notes


def chosen_terms(table: pd.DataFrame, terms: Any, most: int) -> pd.DataFrame:
    """Some rows of a table by term, for a figure."""
    names = [terms] if isinstance(terms, str) else list(table.index if terms is None else terms)
    if unknown := [name for name in names if name not in table.index]:
        raise ValueError(f"There is no term {unknown} to draw. Choose from {[*table.index[:40]]}.")
    if not 0 < len(names) <= most:
        raise ValueError(f"This figure shows 1 to {most} terms, not {len(names)}. See `terms`.")
    return table.loc[names]

"""What maximum-likelihood fits and posteriors have in common."""

import html
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from jaxsurv.frame.curves import Curves, Predictions
from jaxsurv.frame.marginal import Marginal
from jaxsurv.frame.specification import Population, Problem, read_weights
from jaxsurv.frame.table import Table
from jaxsurv.frame.uncertainty import Parameters
from jaxsurv.inference.status import Status
from jaxsurv.models.design import Design


class FitError(ValueError):
    """The data do not determine the model. `status` says why."""

    def __init__(self, message: str, status: Status = Status.NOT_CONVERGED) -> None:
        super().__init__(message)
        self.status = status


class Fitted(ABC):
    """A model that was fitted to a table."""

    def __init__(self, problem: Problem) -> None:
        self._specification, self._population = problem.specification, problem.population.copy()
        self.model = problem.specification.model
        self.formula = problem.specification.formulas[""]
        #: The numbers of rows that were used, and of events among them.
        self.rows, self.events = len(problem.y), int(problem.y.event.sum())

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

    def design(self, data: Any = None) -> Design:
        """The covariates of a table, or of the fitted rows, as the array level takes them."""
        population = self._read(data)
        return self._specification.design(population.columns, len(population.labels))

    def predict(self, data: Any = None) -> Predictions:
        """One curve for each row of a table, or for each fitted row.

        Columns are matched by name. A row with a missing covariate gets NaN.
        """
        return Predictions(self._specification, self._parameters(), self._read(data))

    def marginal(
        self,
        data: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        weights: Any = None,
        average: Literal["curve", "individual"] = "curve",
        covariates: Literal["fixed", "sampled"] = "fixed",
        seed: int = 0,
    ) -> Curves:
        """Population-averaged curves: one for each point of a grid, which every row is given.

        Args:
            data: The population. By default the fitted rows, with their weights.
            at: Values for one or more columns. The grid is every combination of them.
            weights: A column of `data`, or one value for each row of the population.
            average: `"curve"` describes the averaged survival curve: its hazard, its median.
                `"individual"` averages the rows' own hazards and medians.
            covariates: `"fixed"` takes the population as given, so only the parameters are
                uncertain. `"sampled"` takes it as a sample of a larger one, and adds that
                uncertainty: by the Bayesian bootstrap for a posterior, else by the delta method.
            seed: Of the Bayesian bootstrap.
        """
        at = dict(at or {})
        population = self._read(data, skip=set(at))
        if data is None and isinstance(weights, str):
            raise ValueError("To take weights from a column, pass the table too: marginal(data).")
        if weights is not None:
            table = Table(pd.DataFrame(index=population.labels) if data is None else data)
            population = population._replace(weights=read_weights(weights, table)[0])
        if data is not None or weights is not None:
            population = population.copy()
        specification, parameters = self._specification, self._parameters()
        return Marginal(specification, parameters, population, at, average, covariates, seed)

    def _read(self, data: Any, skip: Any = ()) -> Population:
        if data is None:
            return self._population
        table = Table(data)
        names = [name for name in self._specification.inputs if name not in skip]
        return Population(table.read(names), table.index)

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """exp(coefficient) with its interval, in a column named for the kind of ratio that it is.

        A term is left out if its ratio changes with time because it also moves the shape.
        """
        main, *others = self._specification.predictors.values()
        varying = {name for other in others for names in other.inputs for name in names}
        levels = set(main.stand_ins)
        names = [
            name
            for name, term in zip(main.names, main.owners, strict=True)
            if name not in levels and (self.model.form == "mean" or not term.inputs & varying)
        ]
        table = self.summary(level).loc[names]
        middle = "median" if "median" in table else "estimate"
        with np.errstate(over="ignore"):
            ratios = table[[middle, "conf_low", "conf_high"]].apply(np.exp)
        return ratios.rename(columns={middle: self.model.effect.replace(" ", "_")})

    def _heading(self) -> list[str]:
        specification = self._specification
        formulas = [
            f"log {name} ~ {formula.split('~')[-1].strip()}" if name else formula
            for name, formula in specification.formulas.items()
        ]
        notes = [f"exp(coefficient) is a {self.model.effect}; see ratios()."]
        if len(formulas) > 1 and self.model.form != "mean":
            notes = [f"exp(coefficient) is a {self.model.effect} only for the terms in ratios()."]
        notes += [f"{name}: terms are on log {name}." for name in self.model.family.ancillary]
        if any(parameter.is_weight for parameter in specification.parameters):
            notes.append(
                "mo(x) is the average step; mo(x)[level] is the share of the step up to it."
            )
        size = f"{self.model}: {self.rows} rows, {self.events} events"
        return [*formulas, size, *self._description(), *notes]

    def _shown(self) -> pd.DataFrame:
        table = self.summary().rename_axis(None)
        formats = {
            "r_hat": "{:.3f}",
            "ess_bulk": "{:.0f}",
            "ess_tail": "{:.0f}",
            "p_value": "{:.2g}",
        }
        shown = {name: table[name].map(formats.get(name, "{:.4g}").format) for name in table}
        return pd.DataFrame(shown).where(table.notna(), "")

    def __repr__(self) -> str:
        return "\n".join([*self._heading(), "", self._shown().to_string()])

    def _repr_html_(self) -> str:
        heading = "<br>".join(map(html.escape, self._heading()))
        body = f"<p>{heading}</p>{self._shown().to_html()}"
        # The classes stop MathJax from reading `$` in a name as the start of mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

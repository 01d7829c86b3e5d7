"""What every fit to a table can be asked about new rows."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from jaxsurv.frame.curves import Curves, Predictions
from jaxsurv.frame.problem import check_aligned, read_weights
from jaxsurv.frame.records import Job
from jaxsurv.frame.report import Report, Saved
from jaxsurv.frame.specification import Population
from jaxsurv.frame.table import Column, Table, is_missing
from jaxsurv.messages import Absent, refuse_rows
from jaxsurv.models.design import Design


class Predicting(Report, Saved):
    """A model that was fitted to a table."""

    #: For a bootstrap, the fit that gives each estimate's value.
    _original: Any = None
    #: For a partly conditional model, the mean time that its visits were followed.
    _typical_horizon = 0.0

    def __init__(self, job: Job) -> None:
        self._job, problem = job, job.problem
        self._specification, self._population = problem.specification, problem.population
        self._notes = problem.notes
        self._visits = {} if problem.visits is None else problem.visits.columns
        self.model = problem.specification.whole_model
        self.formula = problem.specification.formulas[""]
        #: The numbers of rows that were used, and of events among them.
        self.rows, self.events = len(problem.y), int(problem.y.event.sum())
        self._size = f"{self.rows} rows, {self.events} events"
        if problem.visits is not None:
            subject = problem.visits.timeline.subject[problem.visits.fitted]
            subjects, deaths = (
                np.count_nonzero(np.bincount(subject, w)) for w in (None, problem.y.event)
            )
            self._size = f"{self.rows} visits of {subjects} subjects, {deaths} with an event"
            self._typical_horizon = float(np.mean(problem.remaining.lower))

    @abstractmethod
    def _predictions(self, population: Population) -> Predictions:
        """One curve for each row."""

    @abstractmethod
    def _marginal(self, population: Population, *options: Any) -> Curves:
        """Averaged curves, given the remaining arguments of `Marginal`."""

    def _centred(self, ask: Callable[[Any], Any]) -> Any:
        """Curves or an estimate of this model; for a bootstrap, with the values of its fit."""
        return ask(self) if self._original is None else ask(self).centred_on(ask(self._original))

    def _predict(self, population: Population) -> Predictions:
        return self._centred(lambda model: model._predictions(population))

    def _fitted_column(self, values: Any, argument: str) -> Column:
        """The fitted rows of a column of the model, or of one value for each row of its table."""
        problem = self._job.problem
        if isinstance(values, str):
            if values not in self._population.columns:
                raise ValueError(
                    f"The model does not use `{values}`, so it has not kept it. Give the column "
                    f"itself: {argument}=data[{values!r}]."
                )
            return self._population.columns[values]
        check_aligned(values, problem.labels, argument)
        column = Table({argument: values}).read([argument])[argument]
        missing = is_missing(column) & problem.fitted
        refuse_rows(missing, f"`{argument}` is missing", "Give every fitted row a value.")
        return column[problem.fitted]

    def design(self, data: Any = None) -> Design:
        """The covariates of a table, or of the fitted rows, as the array level takes them."""
        population = self._read(data)
        return self._specification.design(population.columns, len(population.labels))

    def predict(self, data: Any = None, *, landmark: float | None = None) -> Predictions:
        """One curve for each row of a table, or for each fitted row.

        Columns are matched by name. A row with a missing covariate gets NaN. For a partly
        conditional model, a row is a visit, and times are counted from it.

        Args:
            data: The table. It needs no outcome.
            landmark: For a partly conditional model, give one curve for each subject instead: from
                this time on, given the visits up to it and that there has been no event.
        """
        return self._predict(self._read(data, landmark=landmark))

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
        return self._centred(
            lambda model: model._marginal(population, at, average, covariates, seed)
        )

    def _at_landmark(self, data: Any, landmark: float, rows: Any = slice(None)) -> Population:
        """A row for each subject among some rows of a table."""
        history, fitted = self._specification.history, self._visits
        if history is None:
            raise ValueError("Only a js.PartlyConditional model can predict at a `landmark`.")
        if data is None and isinstance(self._job, Absent):
            raise Absent.error()
        columns = fitted if data is None else Table(data).read(fitted)
        columns = {name: column[rows] for name, column in columns.items()}
        return Population(*history.at_landmark(columns, landmark, fitted), key=history.id)

    def _read(self, data: Any, skip: Any = (), landmark: float | None = None) -> Population:
        history, inputs = self._specification.history, self._specification.inputs
        if landmark is not None:
            return self._at_landmark(data, landmark)
        if data is None:
            return self._population
        table, names = Table(data), [name for name in inputs if name not in skip]
        if history is None:
            return Population(table.read(names), table.index)
        columns = table.read(history.needs(names, landmark=False))
        columns |= history.smooth(columns)
        return Population({name: columns[name] for name in names}, table.index)

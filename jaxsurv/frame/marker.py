"""A linear mixed model of a repeated marker, from a formula."""

import functools
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsurv.frame.coding import Columns, finite_numbers
from jaxsurv.frame.expressions import Expression
from jaxsurv.frame.formula import Terms, parse_terms, split
from jaxsurv.frame.predictor import Predictor
from jaxsurv.frame.report import Report, Saved, wald_table
from jaxsurv.frame.table import Table, as_numbers, complete_rows, is_missing
from jaxsurv.frame.timeline import Timeline
from jaxsurv.inference.status import FitError, Status
from jaxsurv.messages import listing
from jaxsurv.models.mixed import past_effects, reml

_FLOAT = np.dtype(float)
_FAILURES = {
    Status.INVALID_DATA: "It has no more values than fixed terms.",
    Status.NOT_UNIQUE: (
        "Its variances cannot be told apart, as when subjects have no more values than random "
        'terms. Use fewer of those, such as random="1".'
    ),
    Status.INFINITE: (
        "It has no noise: the terms give its values exactly, as when it never changes within a "
        "subject. Use the marker as it is."
    ),
}


class MarkerFormula(NamedTuple):
    """What to fit. Without `random`, there is an intercept and a slope in time."""

    marker: Expression
    fixed: str
    random: str | None
    id: str
    time: str

    @classmethod
    def parse(
        cls, marker: Expression, fixed: str, random: str | None, id: str, time: str
    ) -> "MarkerFormula":
        if re.search(r"\|\s*`?" + re.escape(id), f"{fixed} {random}"):
            raise ValueError(
                f'Give the terms that vary by `{id}` on their own, as random="{time}".'
            )
        self = cls(
            marker, fixed.strip(), None if random is None else split(random)[1].strip(), id, time
        )
        for terms in map(_terms, (self.fixed, self.random or "1")):
            functions = {variable.function for variable in terms.variables}
            extras = terms.offsets or terms.clusters or terms.strata or terms.smoothers
            if extras or marker.smoothers or functions & {"mo", "tt"}:
                raise ValueError(
                    f"The model of {marker.label} takes columns, arithmetic, C() and ns(), but no "
                    "other special term."
                )
        return self

    @property
    def inputs(self) -> list[str]:
        """The columns of its terms."""
        return list(dict.fromkeys(_terms(self.fixed).columns + _terms(self.random or "1").columns))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([self.id, self.time, *self.marker.columns, *self.inputs]))


def _terms(side: str) -> Terms:
    return parse_terms(side, ())


class MarkerFit(Report, Saved):
    """A linear mixed model, fitted by REML; see `fit_marker`."""

    def __init__(
        self, formula: MarkerFormula, columns: Columns, timeline: Timeline, rows: np.ndarray
    ) -> None:
        others = [name for name in formula.inputs if name != formula.time]
        clocks = timeline.clocks(columns, others)
        if formula.random is None:
            own = len(clocks) == 1 and formula.time not in formula.inputs
            formula = formula._replace(random=f"`{clocks[0] if own else formula.time}`")
        self._formula, self.columns = formula, formula.columns
        self._clocks = clocks + [formula.time] * (formula.time in formula.inputs)
        absent = np.any([is_missing(columns[name]) for name in self.columns], axis=0)
        self._missing, rows = int(np.sum(rows & absent)), rows & ~absent
        if not rows.any():
            raise ValueError(f"`{formula.marker.label}` has no values to fit.")
        y = finite_numbers(formula.marker, columns, rows)[rows]
        sides = (formula.fixed, str(formula.random))
        self._predictors = [Predictor.learn(_terms(side), columns, rows) for side in sides]
        self._fixed, self._random = (
            pd.Index(["Intercept"] * (p.intercept is True) + p.names, name="term")
            for p in self._predictors
        )
        if np.ptp(timeline.subject[rows]) == 0:
            raise ValueError(f"All values of `{formula.marker.label}` are of one subject.")
        (x, z), subject = self._matrices(columns, rows), timeline.subject[rows]
        #: A short time, over which slopes are taken.
        self.step = 1e-6 * max(
            (np.ptp(as_numbers(columns[n], n)[rows]) for n in self._clocks), default=1
        )
        #: The fit at the array level.
        self.result = reml(x, z, y, subject)
        if not self.result.converged:
            raise FitError(self._failure(), Status(int(self.result.status)))
        self.formula = f"{formula.marker.label} ~ {formula.fixed.replace('`', '')}"
        #: The numbers of values and of subjects that were used.
        self.rows, self.subjects = len(y), int(np.count_nonzero(np.bincount(subject)))
        self.residual_variance = float(self.result.residual_variance)
        #: The restricted log-likelihood, as in nlme and lme4.
        self.log_likelihood = float(self.result.log_likelihood)

    def _failure(self) -> str:
        status, flags = Status(int(self.result.status)), np.asarray(self.result.redundant)
        cause = _FAILURES.get(status, "The optimiser did not converge. Use fewer random terms.")
        if flags.any():
            names = self._fixed.append(self._random)[flags].unique()
            cause = f"The terms {listing(names)} are constant or linearly dependent. Drop them."
        return f"The model of `{self._formula.marker.label}` cannot be fitted. {cause}"

    def _matrices(self, columns: Columns, rows: Any, check: bool = True) -> list[np.ndarray]:
        designs = (predictor.design(columns, rows, _FLOAT, check) for predictor in self._predictors)
        return [np.vstack([np.ones((int(d.intercept is True), len(d))), d.x.T]).T for d in designs]

    @property
    def coef(self) -> pd.Series:
        """The fixed effects, by term."""
        return pd.Series(self.result.coef, self._fixed, name="coef")

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of `coef`."""
        return pd.DataFrame(self.result.covariance, self._fixed, self._fixed)

    @property
    def random_covariance(self) -> pd.DataFrame:
        """The covariance of a subject's random effects."""
        return pd.DataFrame(self.result.random_covariance, self._random, self._random)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The fixed effects, with Wald tests and intervals."""
        return wald_table(self.coef, np.sqrt(np.diagonal(self.result.covariance)), level)

    def predict(self, data: Any) -> pd.DataFrame:
        """For each visit, the subject's path as predicted from its values up to that visit.

        Subjects may be new, and values missing. Before its first value a subject is average.

        Returns:
            A row for each of the table's: `blup`, the smoothed marker; `slope`, its rate of
            change; `intercept`, the path at time 0; and each random effect, as `random[term]`.
        """
        table, formula = Table(data), self._formula
        columns = table.read(self.columns)
        paths = self.paths(columns, Timeline.of(columns, formula.id, formula.time))
        values = {name: getattr(paths, name) for name in ("blup", "intercept", "slope")}
        names = (f"random[{name}]" for name in self._random)
        return pd.DataFrame(values | dict(zip(names, paths.effects.T, strict=True)), table.index)

    def values(self, columns: Columns) -> np.ndarray:
        """The marker as it was measured."""
        return finite_numbers(self._formula.marker, columns, None)

    def paths(self, columns: Columns, timeline: Timeline) -> "Paths":
        """`predict`, from columns that have been read."""
        placed = timeline.placed
        x, z = self._matrices(columns, len(placed))
        y, subject = np.where(placed, self.values(columns), np.nan), timeline.subject.clip(0)
        effects = past_effects(self.result, x, z, y, subject, np.where(placed, timeline.time, 0))
        return Paths(self, columns, np.where(placed[:, None], effects, np.nan))

    def check_slope(self) -> None:
        """Refuse a model in which the slope has no single meaning."""
        if len(self._clocks) != 1:
            raise ValueError(
                f"A slope needs one measure of time in the model of {self._formula.marker.label}, "
                f"which has {listing(self._clocks) or 'none'}. Write all its terms in one."
            )

    def _heading(self) -> list[str]:
        spread = np.sqrt(np.diagonal(self.result.random_covariance))
        parts = [f"{name} {sd:.4g}" for name, sd in zip(self._random, spread, strict=True)]
        return [
            self.formula,
            f"Linear mixed model by REML: {self.rows} values of {self.subjects} subjects"
            + f", {self._missing} missing" * bool(self._missing),
            f"Restricted log-likelihood {self.log_likelihood:.2f}; 95% intervals",
            f"Standard deviations: {', '.join(parts)}; residual {self.residual_variance**0.5:.4g}",
        ]


@dataclass(frozen=True, eq=False)
class Paths:
    """Each row's predicted path of a marker."""

    fit: MarkerFit
    columns: Columns
    effects: np.ndarray

    def moved(self, columns: Columns, rows: np.ndarray, known: np.ndarray) -> "Paths":
        """The paths of some rows, at other times or covariates."""
        return Paths(self.fit, columns, np.where(known[:, None], self.effects[rows], np.nan))

    def _at(self, clock: np.ndarray | None) -> np.ndarray:
        columns = self.columns if clock is None else {**self.columns, self.fit._clocks[0]: clock}
        # A moved clock is not checked, and gives NaN where a term is undefined, as log(0) is.
        x, z = self.fit._matrices(columns, len(self.effects), check=clock is None)
        with np.errstate(invalid="ignore"):
            values = x @ self.fit.result.coef + np.einsum("ij,ij->i", z, self.effects)
        return np.where(np.isinf(values), np.nan, values)

    @functools.cached_property
    def blup(self) -> np.ndarray:
        return self._at(None)

    def _without_one_clock(self, constant: Any) -> np.ndarray:
        return self.blup * np.nan if self.fit._clocks else constant

    @property
    def intercept(self) -> np.ndarray:
        if len(self.fit._clocks) != 1:
            return self._without_one_clock(self.blup)
        return self._at(np.zeros(len(self.effects)))

    @property
    def slope(self) -> np.ndarray:
        if len(self.fit._clocks) != 1:
            return self._without_one_clock(self.blup * 0)
        name = self.fit._clocks[0]
        now, step = as_numbers(self.columns[name], name), self.fit.step
        return (self._at(now + step) - self._at(now - step)) / (2 * step)


def fit_marker(
    formula: str, data: Any, *, id: str, time: str, random: str | None = None
) -> MarkerFit:
    """Fit a linear mixed model to a repeated marker by REML.

    Args:
        formula: The marker and the fixed terms, such as `"log(bili) ~ day + age"`.
        data: One row for each visit, in any order.
        id: The column that names the subject.
        time: The column that holds the time of the visit.
        random: The terms that vary by subject, such as `"day"` or `"1"`. By default, an intercept
            and a slope in time.

    Raises:
        FitError: If the data do not determine the model. A variance of zero is no failure.
    """
    marker, fixed = split(formula)
    if marker is None:
        raise ValueError(f'Put the marker before a ~, as in "log(bili) ~ {time}".')
    parsed = MarkerFormula.parse(marker, fixed, random, id.strip(), time.strip())
    columns = Table(data).read(parsed.columns)
    rows = complete_rows({name: is_missing(column) for name, column in columns.items()}, [])
    return MarkerFit(
        parsed, columns, Timeline.of(columns, parsed.id, parsed.time), np.ones_like(rows)
    )

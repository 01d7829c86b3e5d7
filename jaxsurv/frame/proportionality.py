"""The test of proportional hazards, and its figure."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from jaxsurv.estimands.steps.fit import StepFit
from jaxsurv.frame.report import Report, chi_square_table
from jaxsurv.frame.specification import Specification
from jaxsurv.frame.splines import natural_spline, quantile_knots
from jaxsurv.frame.uncertainty import normal_quantile
from jaxsurv.messages import listing
from jaxsurv.nonparametric.score_tests import Trend, time_scale
from jaxsurv.numerics.segments import group_sums
from jaxsurv.outcome import Surv

Transform = Literal["km", "rank", "identity", "log"]


class Proportionality(Report):
    """See `CoxFit.test_proportional_hazards`."""

    def __init__(
        self, specification: Specification, fit: StepFit, y: Surv, transform: Transform
    ) -> None:
        self._fit, self._predictor, self.transform = fit, specification.predictors[""], transform
        self._scale, sets = time_scale(y, transform), fit.at.sets
        g = np.where(sets.dead, self._scale[sets.row], 0)
        self._trend = Trend.of(fit.at, fit.x, g, fit.bread, fit.cluster)

    def summary(self) -> pd.DataFrame:
        """A chi-square test for each term, and one for all of them."""
        owners = np.array([term.label for term in self._predictor.linear_owners])
        rows = {name: self._trend.test(np.flatnonzero(owners == name)) for name in owners.tolist()}
        return chi_square_table(rows | {"GLOBAL": self._trend.test(np.arange(len(owners)))}, "term")

    def _heading(self) -> list[str]:
        variance = "model-based" if self._fit.cluster is None else "sandwich"
        return [
            f"Test of proportional hazards: time scale {self.transform!r}, {variance} variance",
            "A small p-value means that the effect changes with time.",
        ]

    def plot(
        self,
        terms: Any = None,
        *,
        level: float = 0.95,
        ax: Any = None,
        save: str | Path | None = None,
    ) -> Any:
        """Scaled Schoenfeld residuals, whose smooth estimates each coefficient over time.

        Args:
            terms: The coefficients or terms to show; by default all.
            level: Of the band around the smooth.
            ax: Matplotlib axes to draw in, one for each coefficient.
            save: A file to write the figure to.
        """
        from jaxsurv.plots.residuals import Panel, trends

        fit, names = self._fit, self._predictor.linear_names
        owners = [term.label for term in self._predictor.linear_owners]
        wanted = names if terms is None else np.ravel(terms).tolist()
        if unknown := set(wanted) - {*names, *owners}:
            raise ValueError(
                f"There is no term {listing(unknown)}; the model has {listing(names)}."
            )
        rows, times, values = fit.schoenfeld(scaled=True)
        order = np.argsort(times, kind="stable")
        rows, times, values = rows[order], times[order], values[order]
        basis, p_values = _basis(self._scale[rows]), self.summary().p_value
        hat = np.linalg.pinv(basis.T * fit.at.weights[rows] @ basis) @ (
            basis.T * fit.at.weights[rows]
        )
        unit = rows if fit.cluster is None else fit.cluster[rows]
        panels = []
        for j in (j for j, name in enumerate(names) if name in wanted or owners[j] in wanted):
            smooth = basis @ (hat @ values[:, j])
            effects = group_sums((hat * (values[:, j] - smooth)).T, unit, unit.max() + 1)
            error = np.sqrt(np.abs(np.sum(basis @ (effects.T @ effects) * basis, axis=1)))
            band = smooth + np.array([[-1], [1]]) * normal_quantile(level) * error
            panels.append(
                Panel(names[j], p_values[owners[j]], values[:, j], smooth, band, fit.coef[j])
            )
        return trends(times, panels, ax=ax, save=save)


def _basis(g: np.ndarray) -> np.ndarray:
    """A constant and a natural spline of up to three degrees of freedom."""
    distinct = np.unique(g)
    if len(distinct) < 2:
        return np.ones((len(g), 1))
    boundary = distinct[[0, -1]]
    knots = quantile_knots(distinct, min(2, len(distinct) - 2), boundary)
    return np.column_stack([np.ones(len(g)), natural_spline(g, knots, boundary)])

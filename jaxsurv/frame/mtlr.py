"""MTLR models of a table: linear and neural fits, and what posteriors share with them."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxsurv.distributions.binned import Binned
from jaxsurv.frame.curves import Curves, Predictions
from jaxsurv.frame.estimate import Estimate
from jaxsurv.frame.evaluation import evaluate
from jaxsurv.frame.fitted import Fitted
from jaxsurv.frame.fitting import Fit
from jaxsurv.frame.holdout import holdout_records
from jaxsurv.frame.interval_curves import IntervalMarginal, IntervalPredictions
from jaxsurv.frame.records import Job
from jaxsurv.frame.source import Source
from jaxsurv.frame.specification import Population
from jaxsurv.frame.training import Trained, distribution, train
from jaxsurv.frame.uncertainty import Parameters
from jaxsurv.inference.maximize import maximize
from jaxsurv.models.mtlr.problem import sample_spread
from jaxsurv.numerics.precision import precision, to_host


class MTLRModel(Fitted):
    """What every MTLR of a table can do."""

    @property
    def cuts(self) -> np.ndarray:
        """The times that divide the intervals."""
        return np.array(self._specification.cuts)

    def _predictions(self, population: Population) -> Predictions:
        return IntervalPredictions(self._specification, self._parameters(), population)

    def _marginal(self, population: Population, *options: Any) -> Curves:
        return IntervalMarginal(self._specification, self._parameters(), population, *options)

    def evaluate(self, data: Any, weights: Any = None) -> pd.Series:
        """The loss, the concordance and the integrated Brier score on a table with outcomes.

        The loss is the mean negative log-likelihood, so it depends on the cuts. The Brier score
        is averaged up to the last cut. A posterior is scored by its mean probabilities.
        """
        _, x, y, weights, _ = holdout_records(self._specification, self._read, data, weights)
        parameters = (self._original or self)._parameters()
        kernel, total = self._specification.kernel, 0.0
        for draw in range(parameters.size):
            params = jax.tree.map(lambda a: a[draw], parameters.draws)  # noqa: B023
            law = distribution(kernel, params, x)
            total = np.logaddexp(total, law.log_probability) if draw else law.log_probability
        return evaluate(Binned(self.cuts, total - np.log(parameters.size)), y, weights)

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        raise ValueError(
            "MTLR's effects change with time, so it has no constant ratios. Use weights(), or "
            "marginal(at=...).risk(times).ratio(reference)."
        )

    def _table(self) -> pd.DataFrame:
        return self.summary()

    def _meanings(self) -> list[str]:
        return []

    def _notes_on_cuts(self) -> str:
        cuts = self.cuts
        if len(cuts) == 1:
            return f"1 cut, at {cuts[0]:g}"
        return f"{len(cuts)} cuts from {cuts[0]:g} to {cuts[-1]:g}"


class LinearMTLR(MTLRModel):
    """What a linear MTLR's fit and its posterior share."""

    @functools.cached_property
    def _spreads(self) -> np.ndarray:
        x, weights = self._job.records.x.x, self._job.records.weights
        weights = np.ones(len(x)) if weights is None else weights
        mean = weights @ x / weights.sum()
        return sample_spread(weights @ (x - mean) ** 2 / weights.sum(), weights)

    def weights(self, standardized: bool = False) -> Estimate:
        """Terms x cuts. A positive weight favours the interval before its cut over the one after.

        Args:
            standardized: Give them for one standard deviation of each column, not for one unit.
        """
        return self._centred(lambda model: model._weights_by_cut(standardized))

    def _weights_by_cut(self, standardized: bool) -> Estimate:
        parameters, names = self._parameters(), self._specification.predictors[""].names
        if not names:
            raise ValueError("This model has no features, and so no weights.")
        cuts, scale = len(self.cuts), self._spreads if standardized else 1

        def tile(weights: np.ndarray, terms: np.ndarray, some: slice) -> np.ndarray:
            return (weights * scale).swapaxes(1, 2)[:, terms, some]

        def changes(terms: np.ndarray, some: slice) -> np.ndarray:
            directions = parameters.directions[:, cuts:-cuts]
            return tile(directions.reshape(len(directions), cuts, -1), terms, some)

        values = functools.partial(tile, parameters.draws["weights"])
        source = Source.of(parameters, values, changes)
        name = "Weight per standard deviation" if standardized else "Weight"
        terms, times = pd.DataFrame({"term": names}), pd.Index(self.cuts, name="time")
        return Estimate(name, terms, times, False, "real", source, neutral=0)

    def plot_weights(
        self,
        terms: Any = None,
        levels: Any = 0.95,
        *,
        ax: Any = None,
        save: str | Path | None = None,
    ) -> Any:
        """The weights per standard deviation over time, each in a panel with its band.

        Args:
            terms: The columns to show. By default the 12 whose weights have the largest total.
            levels: Of the bands. An empty list draws none, and needs no standard errors.
            ax: Matplotlib axes to draw in, one for each column.
            save: A file to write the figure to.
        """
        from jaxsurv.plots.mtlr import weights

        return weights(self.weights(standardized=True), terms, levels, ax=ax, save=save)

    def _shown(self) -> pd.DataFrame:
        if not self._spreads.size or not np.isfinite(self._parameters().draws["weights"]).all():
            return pd.DataFrame()
        weights = self.weights(standardized=True)
        shown = np.unique(np.linspace(0, len(self.cuts) - 1, 8).round().astype(int))
        table = pd.DataFrame(weights.value[:, shown], list(weights.curves.term), self.cuts[shown])
        return table.map("{:.3f}".format).rename(columns="{:.4g}".format).rename_axis(columns="cut")

    def _meanings(self) -> list[str]:
        line = "Weights per standard deviation, at up to 8 of the cuts; see weights()."
        return [line] if self._spreads.size else []


class MTLRFit(LinearMTLR, Fit):
    """A linear MTLR, fitted by penalised likelihood; see `fit`."""

    result: Any

    def __init__(self, job: Job, result: Any) -> None:
        Fit.__init__(self, job, result)
        #: The penalty that was used, and the mean negative log-likelihood plus that penalty.
        self.l2, self.objective = float(result.l2), float(result.objective)

    @property
    def path(self) -> pd.DataFrame | None:
        """The penalties that cross-validation tried, with their held-out losses."""
        path = self.result.path
        return None if path is None else pd.DataFrame(path._asdict()).dropna()

    @functools.cached_property
    def _errors(self) -> Any:
        model = replace(self._job.arguments["model"], l2=self.l2)
        with precision(self._specification.dtype):
            return to_host(maximize(**self._job.arguments | {"model": model}, covariance=True))

    def _description(self) -> list[str]:
        if not self.converged:
            return super()._description()
        how = "" if self.path is None else ", by cross-validation"
        penalty = f"l2 = {self.l2:.3g}{how}"
        return [f"{self._notes_on_cuts()}; {penalty}; log-likelihood {self.log_likelihood:.2f}"]


class NeuralFit(MTLRModel):
    """A neural MTLR; see `fit`. Its predictions have no standard errors."""

    converged = True

    def __init__(self, job: Job, validation: Any, **options: Any) -> None:
        super().__init__(job)
        specification, (model, x, y, weights, cluster) = self._specification, job.records
        if validation is not None:
            validation = holdout_records(specification, self._read, validation, None)[1:4]
        #: The model at the array level.
        self.result: Trained = train(
            model, x, y, weights=weights, cluster=cluster, validation=validation, **options
        )
        self.history, self.best_epoch = self.result.history, self.result.best_epoch
        self._options: Any = options | {"validation": validation, "progress": False}

    def _retrained(self, weights: np.ndarray, replicate: int) -> Any:
        """The parameters of a network that starts afresh, on other weights."""
        model, x, y, _, cluster = self._job.records
        if self._options is None:
            raise ValueError("This network had an optimiser of its own, which is not saved.")
        training = replace(model.training, seed=model.training.seed + 1 + replicate)
        model = replace(model, training=training)
        return train(model, x, y, weights=weights, cluster=cluster, **self._options).params

    def plot_history(self, *, ax: Any = None, save: str | Path | None = None) -> Any:
        """The losses by epoch, with the epoch that was kept."""
        return self.result.plot_history(ax=ax, save=save)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The losses of the epoch that was kept."""
        return self.history.loc[[self.best_epoch]]

    def _parameters(self) -> Parameters:
        return Parameters.point(self.result.params)

    def _description(self) -> list[str]:
        return [f"{self._notes_on_cuts()}; kept epoch {self.best_epoch} of {len(self.history)}"]

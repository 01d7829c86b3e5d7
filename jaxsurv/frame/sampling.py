"""Posterior sampling from a formula."""

import copy
import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from jaxsurv.estimands.steps.draws import StepPosterior
from jaxsurv.frame.aliasing import warn_of_aliasing
from jaxsurv.frame.cox import CoxModel
from jaxsurv.frame.export import to_arviz
from jaxsurv.frame.fitted import Fitted, chosen_terms
from jaxsurv.frame.horizons import for_each_horizon
from jaxsurv.frame.loo import Loo
from jaxsurv.frame.mtlr import LinearMTLR
from jaxsurv.frame.predictive_check import plot_predictive_check
from jaxsurv.frame.priors import describe_mtlr_priors, describe_priors, translate_priors
from jaxsurv.frame.problem import Problem, prepare
from jaxsurv.frame.records import Job
from jaxsurv.frame.training import SECONDS_BEFORE_PROGRESS
from jaxsurv.frame.uncertainty import IntervalMethod, Parameters, interval_of_draws
from jaxsurv.inference import nuts
from jaxsurv.inference.status import FitError, Status
from jaxsurv.messages import listing, warn
from jaxsurv.models.cox import Cox
from jaxsurv.models.mtlr.model import MTLR
from jaxsurv.nonparametric.kaplan_meier import KaplanMeier
from jaxsurv.numerics.precision import precision, to_host

_MAX_R_HAT, _MIN_ESS, _MIN_DRAWS = 1.01, 400, 4


class Posterior(Fitted):
    """Draws from a posterior; see `sample`."""

    def __init__(self, job: Job, result: nuts.Draws, max_tree_depth: int) -> None:
        super().__init__(job)
        #: The draws at the array level, with the sampler's own statistics.
        self.result = result
        #: How many transitions diverged.
        self.divergences = int(result.diverging.sum())
        self._longest_path = 2**max_tree_depth - 1
        self._values = np.moveaxis(self._specification.flatten(result.params), -1, 0).copy()

    @property
    def draws(self) -> pd.DataFrame:
        """One row for each chain and draw, and one column for each term."""
        index = pd.MultiIndex.from_product(
            map(range, self._values.shape[1:]), names=["chain", "draw"]
        )
        return pd.DataFrame(self._values.reshape(len(self._values), -1).T, index, self._terms)

    @property
    def coef(self) -> pd.Series:
        """The posterior medians, by term."""
        return self.draws.median().rename("coef")

    @property
    def covariance(self) -> pd.DataFrame:
        """The posterior covariance."""
        return self.draws.cov()

    @property
    def converged(self) -> bool:
        """Whether the chains passed every check of `sample`."""
        return not self._problems()

    @functools.cached_property
    def _diagnostics(self) -> pd.DataFrame:
        from arviz_stats.base import array_stats

        fixed = [
            p.is_weight and self.result.params[p.key].shape[-1] == 1
            for p in self._specification.parameters
        ]
        values = self._values[~np.array(fixed)]
        # With one chain, R-hat compares its halves.
        chains = (
            values
            if values.shape[1] > 1
            else np.concatenate(np.split(values[..., values.shape[2] % 2 :], 2, axis=2), axis=1)
        )
        with np.errstate(all="ignore"):
            columns = {
                "r_hat": array_stats.rhat(chains),
                "ess_bulk": array_stats.ess(values, method="bulk"),
                "ess_tail": array_stats.ess(values, method="tail", prob=(0.05, 0.95)),
            }
        return pd.DataFrame(columns, self._terms[~np.array(fixed)])

    def summary(self, level: float = 0.95, method: IntervalMethod = "equal_tailed") -> pd.DataFrame:
        """Posterior summaries with credible intervals, rank R-hat, and bulk and tail ESS."""
        values = self._values.reshape(len(self._values), -1)
        low, high = interval_of_draws(values, level, method)
        columns = {
            "mean": values.mean(axis=1),
            "sd": values.std(axis=1, ddof=1),
            "median": np.median(values, axis=1),
            "conf_low": low,
            "conf_high": high,
        }
        return pd.DataFrame(columns, self._terms).join(self._diagnostics)

    def prior_summary(self) -> pd.DataFrame:
        """Every parameter's prior, what exactly it is on, and whether it is a default."""
        return self._priors.copy()

    @functools.cached_property
    def _priors(self) -> pd.DataFrame:
        return describe_priors(self._specification, self.result.prior)

    def loo(self) -> Loo:
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling.

        It warns of rows whose Pareto k is too high. With `cluster()`, whole clusters are left out.
        """
        return Loo(self)

    to_arviz = to_arviz
    plot_predictive_check = plot_predictive_check

    def plot_trace(
        self, terms: Any = None, *, ax: Any = None, save: str | Path | None = None
    ) -> Any:
        """Each chain's draws in order, in a panel for each of up to 24 terms."""
        from jaxsurv.plots.terms import traces

        table = chosen_terms(self._diagnostics, terms, 24)
        values = self._values[self._terms.get_indexer(table.index)]
        return traces(values, table, self.result.diverging, ax=ax, save=save)

    _is_point = False

    def _thinned(self, draws: int) -> "Posterior":
        thinned, (chains, length) = copy.copy(self), self.result.diverging.shape
        kept = np.unique(np.linspace(0, length - 1, -(-draws // chains)).round().astype(int))
        params, diverging = jax.tree.map(
            lambda a: a[:, kept], (self.result.params, self.result.diverging)
        )
        thinned.result = replace(self.result, params=params, diverging=diverging)
        vars(thinned).pop("_steps", None)
        return thinned

    def _parameters(self) -> Parameters:
        total = self.result.diverging.size
        return Parameters(
            jax.tree.map(lambda a: a.reshape(total, *a.shape[2:]), self.result.params)
        )

    def _problems(self) -> list[str]:
        table, problems = self._diagnostics, []
        if self.divergences:
            problems.append(
                f"{self.divergences} of {self.result.diverging.size} transitions diverged, so the "
                "draws may be biased: raise `target_accept` towards 0.99, or tighten the priors."
            )
        if len(terms := table.index[~(table.r_hat <= _MAX_R_HAT)]):
            problems.append(
                f"R-hat is above {_MAX_R_HAT} for {listing(terms)}, so the chains disagree: raise "
                "`warmup` and `draws`. If it stays, the posterior may have several modes."
            )
        lowest = table[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False)
        if len(terms := table.index[~(lowest >= _MIN_ESS)]):
            problems.append(
                f"There are under {_MIN_ESS} effective draws of {listing(terms)}: raise `draws`."
            )
        if problems and np.mean(self.result.leapfrog_steps >= self._longest_path) > 0.1:
            problems.append("Many paths were cut short: raise `max_tree_depth`.")
        return problems

    def _description(self) -> list[str]:
        chains, draws = self.result.diverging.shape
        run = f"{chains} chains x {draws} draws; {self.divergences} divergences; 95% intervals"
        calibrated = ["The likelihood is calibrated to the sandwich variance."] * self._job.robust
        return [run, *calibrated, *self._problems()]


class CoxPosterior(CoxModel, Posterior):
    """Draws of a Cox model's coefficients. Its curves also draw the baseline hazard."""

    def __init__(self, job: Job, result: nuts.Draws, max_tree_depth: int, seed: int) -> None:
        Posterior.__init__(self, job, result, max_tree_depth)
        self._seed = seed

    @functools.cached_property
    def _steps(self) -> StepPosterior:
        coef = self._linear(self._parameters().draws)
        bands = self._specification.bands
        return StepPosterior(self._records, coef, self._job.robust, bands, self._seed)


class MTLRPosterior(LinearMTLR, Posterior):
    """Draws of a linear MTLR's biases and weights."""

    @functools.cached_property
    def _priors(self) -> pd.DataFrame:
        return describe_mtlr_priors(self._specification.model, self.result.prior.given)

    def _description(self) -> list[str]:
        return [self._notes_on_cuts(), *super()._description()]


def sample(
    formula: str,
    data: Any,
    model: Any,
    *,
    ancillary: Mapping[str, str] | None = None,
    weights: Any = None,
    priors: Mapping[str, Any] | None = None,
    robust: bool | None = None,
    seed: int = 0,
    chains: int = nuts.CHAINS,
    draws: int = nuts.DRAWS,
    warmup: int = nuts.WARMUP,
    target_accept: float = nuts.TARGET_ACCEPT,
    max_tree_depth: int = nuts.MAX_TREE_DEPTH,
    progress: bool | None = None,
    dtype: Any = None,
) -> Any:
    """Sample a model's posterior given a table, and warn if the chains mixed poorly.

    `formula`, `data`, `model`, `ancillary`, `weights` and `dtype` are as in `fit`; `robust`,
    `chains`, `draws`, `warmup`, `target_accept` and `max_tree_depth` are as in `nuts`.

    Args:
        priors: NumPyro distributions in the data's units. A key is a class (`"intercept"`,
            `"coef"`, `"shape"`, `"shape:coef"`), a term (`"rx"`, `"mo(differ)"`), a coefficient
            (`"rx[Lev]"`) or a simplex (`"simplex:mo(differ)"`). The most specific one wins.
        seed: The same seed gives the same draws.
        progress: Whether to show a progress bar. By default one appears after 5 seconds.
    """
    if isinstance(draws, int) and draws < _MIN_DRAWS:
        raise ValueError(f"`draws` must be at least {_MIN_DRAWS}, got {draws}.")
    if isinstance(model, KaplanMeier):
        raise TypeError("Kaplan-Meier curves have no parameters to sample. Use `js.fit`.")
    delay = 0 if progress else SECONDS_BEFORE_PROGRESS

    def one(problem: Problem) -> Posterior:
        job, specification = Job.of(problem, robust), problem.specification
        mtlr = isinstance(specification.model, MTLR)
        bar = tqdm(total=warmup + draws, desc="Sampling", delay=delay, disable=progress is False)
        with precision(specification.dtype), bar:
            result = nuts.nuts(
                jax.random.key(seed),
                **job.arguments,
                priors=priors if mtlr else translate_priors(specification, priors),
                chains=chains,
                draws=draws,
                warmup=warmup,
                target_accept=target_accept,
                max_tree_depth=max_tree_depth,
                progress=bar.update,
            )
        _check_status(Status(int(result.status)))
        given = job, to_host(result), max_tree_depth
        cox = isinstance(specification.model, Cox)
        posterior = (
            CoxPosterior(*given, seed) if cox else (MTLRPosterior if mtlr else Posterior)(*given)
        )
        warn_of_aliasing(problem, "the prior")
        if problems := posterior._problems():
            warn(" ".join(problems))
        return posterior

    return for_each_horizon(one, prepare(formula, data, model, ancillary, weights, dtype))


def _check_status(status: Status) -> None:
    if status is not Status.CONVERGED:
        raise FitError(
            f"The posterior cannot be sampled ({status.name}). The priors must allow values at "
            "which the likelihood is finite. With sandwich errors, the model must also have a "
            "maximum-likelihood fit, and more clusters than parameters; try `js.fit`.",
            status,
        )

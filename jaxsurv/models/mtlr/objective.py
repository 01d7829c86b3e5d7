"""A linear MTLR with a normal prior, for its posterior and for the covariance of its fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.inference.objective import Clusters, Objective, by_cluster
from jaxsurv.models.mtlr.intervals import EMPTY
from jaxsurv.models.mtlr.likelihood import (
    from_hazards,
    hazard_effects,
    log_likelihood,
    shares,
    to_hazards,
    to_logits,
)
from jaxsurv.models.mtlr.problem import Problem, penalty_matrix
from jaxsurv.numerics.blocks import Take
from jaxsurv.numerics.precision import matmul

MAX_PARAMETERS, MAX_SCORES = 5000, 2**28
#: Default means and standard deviations: of a standardised feature's mean log odds ratio, and of
#: its change over the whole of follow-up.
NORMALS = {"coef": (0.0, 1.0), "drift": (0.0, 1.0)}
#: Standard deviations for the log hazard at mean features: its level, steps and noise.
BASELINE_SCALES = (2.5, 0.7, 0.3)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class NormalPriorObjective(Objective):
    """`u` is cuts x (1 + features): the log-odds of the hazards at mean features, then slopes."""

    problem: Problem
    #: Intervals x cuts: from each feature's slopes to its logits.
    effects: Array
    #: The prior's precision and mean for each feature's slopes, and for the hazards.
    slope_precision: Array
    slope: Array
    level_precision: Array
    level: Array
    start: Array
    size: Array
    status: Array

    @classmethod
    def penalised(
        cls, problem: Problem, l2: Array, coef: Array | None = None
    ) -> "NormalPriorObjective":
        """The prior is the penalty of a fit. Without `coef`, the baseline's is the default one."""
        (cuts, features), rows = problem.shape, problem.weights.sum()
        if cuts * (features + 1) > MAX_PARAMETERS:
            raise ValueError(
                f"Standard errors and posteriors take up to {MAX_PARAMETERS} parameters, and this "
                f"model has {cuts} cuts x {features + 1}. Use fewer cuts or features."
            )
        identity = jnp.eye(cuts, dtype=rows.dtype)
        slopes = rows * penalty_matrix(l2, problem.y.smoothness, cuts) + 1e-6 * identity
        if coef is None:
            start = jnp.pad(
                to_hazards(problem.baseline).clip(-8, 8)[:, None], ((0, 0), (0, features))
            )
            precision, level = _baseline_prior(problem)
        else:
            start = jnp.concatenate(
                [to_hazards(coef[:, 0])[:, None], (coef[:-1] - coef[1:])[:, 1:]], 1
            )
            # A hazard of 0 or 1 is on the boundary, and is held there.
            held = jnp.abs(start[:, 0]) > -EMPTY / 2
            precision, level = jnp.diag(jnp.where(held, 1e6, 1e-6).astype(rows.dtype)), start[:, 0]
        size = jnp.asarray(problem.y.events, rows.dtype)
        return cls(
            problem,
            to_logits(identity),
            slopes,
            jnp.zeros_like(level),
            precision,
            level,
            start.ravel(),
            size,
            problem.status,
        )

    def smooth(self, normals: Mapping[str, Any]) -> "NormalPriorObjective":
        """With slopes that are log odds ratios of the hazards, and follow a random walk."""
        cuts, dtype = self.problem.shape[0], self.start.dtype
        walk = _centred_walk(cuts).astype(dtype) / max(cuts - 1, 1)
        (level, spread), (trend, drift) = normals["coef"], normals["drift"]
        precision = jnp.linalg.inv(spread**2 + drift**2 * walk).astype(dtype)
        mean = level + trend * (np.arange(cuts) - (cuts - 1) / 2) / max(cuts - 1, 1)
        effects = hazard_effects(self.start.reshape(cuts, -1)[:, 0])
        return replace(
            self, effects=effects, slope_precision=precision, slope=jnp.asarray(mean, dtype)
        )

    def given(self, priors: Mapping[str, Any]) -> "NormalPriorObjective":
        if self.problem.y.fold is None:
            if priors:
                raise ValueError(
                    "MTLR(l2=...) sets the prior of the weights. Give that or `priors`."
                )
            return self
        for name, prior in priors.items():
            if name not in NORMALS or type(prior).__name__ != "Normal" or prior.batch_shape:
                raise ValueError(
                    f"MTLR takes the priors {list(NORMALS)}, each one Normal(mean, scale) for "
                    f"standardised features; got {name!r}."
                )
        return self.smooth(NORMALS | _numbers(priors))

    def _coef(self, u: Array) -> Array:
        u = u.reshape(len(self.level), -1)
        return jnp.concatenate([from_hazards(u[:, 0])[:, None], matmul(self.effects, u[:, 1:])], 1)

    def params(self, u: Array) -> Any:
        return self.problem.params(self._coef(u))

    def contributions(self, u: Array) -> Array:
        logits = matmul(self._coef(u), self.problem.features(lambda a: a))
        return self.problem.weights * log_likelihood(logits, self.problem.y.ranges)

    def penalty(self, u: Array) -> Array:
        u = u.reshape(len(self.level), -1)
        gap, slopes = u[:, 0] - self.level, u[:, 1:] - self.slope[:, None]
        level = matmul(gap, matmul(self.level_precision, gap))
        return (level + jnp.sum(slopes * matmul(self.slope_precision, slopes))) / 2

    def loss(self, u: Array) -> Array:
        return self.penalty(u) - self.contributions(u).sum()

    def derivatives(self, u: Array, thin: Any = None) -> tuple[Array, Array, Array]:
        problem, coef = self.problem, self._coef(u)

        def summand(take: Take, weights: Array) -> tuple[Array, Array]:
            z = problem.features(take)
            _, possible, open_ = shares(matmul(coef, z), take(problem.y.ranges))
            weighted = z * weights[None]

            def squares(p: Array) -> Array:
                return matmul(_kron_columns(p, weighted), _kron_columns(p, z).T)

            return squares(possible) - squares(open_), matmul(
                _kron_columns(open_ - possible, weighted), z.T
            )

        outer, own = problem.sum(summand, problem.weights, coef.size // 16)
        own = (
            own.reshape(len(coef), -1, 1, coef.shape[1])
            * jnp.eye(len(coef), dtype=u.dtype)[:, None, :, None]
        )
        (value, slope), jacobian = problem.loss(coef, problem.weights), self._jacobian(u)
        hessian = matmul(jacobian.T, matmul(outer + own.reshape(outer.shape), jacobian))

        def rest(u: Array) -> Array:
            return jnp.sum(slope * self._coef(u)) + self.penalty(u)

        return value + self.penalty(u), jax.grad(rest)(u), hessian + jax.hessian(rest)(u)

    def _jacobian(self, u: Array) -> Array:
        return jax.jacfwd(lambda u: self._coef(u).ravel())(u)

    def scores(self, u: Array, cluster: Clusters | None = None) -> Array:
        """The prior counts as more units, so that the sandwich allows for the penalty's bias."""
        problem, z = self.problem, self.problem.features(lambda a: a)
        if z.shape[1] * len(u) > MAX_SCORES:
            raise ValueError(
                f"Sandwich errors take up to {MAX_SCORES:,} rows x parameters; this model has "
                f"{z.shape[1]:,} x {len(u):,}. Use fewer cuts or features."
            )
        _, possible, open_ = shares(matmul(self._coef(u), z), problem.y.ranges)
        scores = by_cluster(_kron_columns(possible - open_, z * problem.weights[None]).T, cluster)
        prior = jnp.linalg.cholesky(jax.hessian(self.penalty)(u)).T
        return jnp.vstack([matmul(scores, self._jacobian(u)), prior])

    def prior(self, priors: Mapping[Any, Any]) -> Any:
        from jaxsurv.inference.priors import InObjective

        return InObjective(_numbers(priors))


def _numbers(priors: Mapping[str, Any]) -> dict[str, Any]:
    return {name: (prior.loc, prior.scale) for name, prior in priors.items()}


def _kron_columns(a: Array, b: Array) -> Array:
    return (a[:, None] * b[None]).reshape(-1, a.shape[1])


def _centred_walk(steps: int) -> np.ndarray:
    """The covariance of a random walk with unit steps, about its own mean."""
    index, centring = np.arange(steps), np.eye(steps) - 1 / steps
    return centring @ np.minimum.outer(index, index) @ centring


def _baseline_prior(problem: Problem) -> tuple[Array, Array]:
    """A random walk about the log-odds that a constant hazard gives each interval."""
    cuts, (level, step, own) = problem.y.cuts, BASELINE_SCALES
    widths = jnp.maximum(jnp.diff(cuts, prepend=0) / cuts[-1], 1e-9)
    total = jnp.clip(-problem.baseline[-1], 1e-3, 3)
    covariance = level**2 + step**2 * _centred_walk(len(cuts)) + own**2 * np.eye(len(cuts))
    return jnp.asarray(np.linalg.inv(covariance), cuts.dtype), jnp.log(jnp.expm1(total * widths))

"""The curve of a population: from every row, or from Chebyshev nodes on their predictor."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from jaxsurv.estimands.averages import Units
from jaxsurv.estimands.steps.nodes import Nodes
from jaxsurv.estimands.steps.rows import OnGrid, Rows, blocks
from jaxsurv.numerics.segments import group_sums

_SMALL_JOB = 2**23
#: Nodes give S to about 1e-13, so below this the rows themselves are summed.
_LOW_SURVIVAL = 1e-4


@dataclass(frozen=True, eq=False)
class _Exact:
    """Every row, with the methods of `Nodes`. The weights of each draw sum to one."""

    rows: Rows
    weights: np.ndarray
    individual: bool

    @functools.cached_property
    def moments(self) -> np.ndarray:
        return self.weights.T * self.rows.x

    @np.errstate(invalid="ignore", divide="ignore")
    def totals(self, counts: np.ndarray) -> np.ndarray:
        weights, result = self.weights[:, None], np.empty((self.rows.shape[0], 1, counts.shape[-1]))
        for block in blocks(counts.shape[-1], math.prod(self.rows.shape)):
            each = self.rows.totals(counts[..., block])
            if self.individual:
                result[..., block] = weights @ each
                continue
            lowest = each.min(axis=1, keepdims=True)
            np.expm1(np.subtract(lowest, each, out=each), out=each)
            result[..., block] = np.where(
                np.isinf(lowest), np.inf, lowest - np.log1p(weights @ each)
            )
        return result


class Average(OnGrid):
    """One curve at each draw, with the methods of `Rows`.

    Args:
        weights: Draws x rows, or 1 x rows.
        units: If the population is a sample, whose error is to be added to an estimate's.
        individual: Average the rows' H, or their quantiles, instead of S.
    """

    def __init__(
        self, rows: Rows, weights: np.ndarray, units: Units | None = None, individual: bool = False
    ) -> None:
        self.rows, self.fit, self.shape = rows, rows.fit, (rows.shape[0], 1)
        self.weights = weights / weights.sum(axis=1, keepdims=True)
        self._units, self.individual = units, individual
        start, end, known = (a[weights[0] > 0] for a in rows.spans)
        end = end.max(keepdims=True) if np.isinf(known).all() else end[np.isfinite(known)][None]
        self.spans = start.max(keepdims=True), end.min(keepdims=True), known.min(keepdims=True)
        self._exact = _Exact(rows, self.weights, individual)
        if not rows.x.size:  # Without covariates, the rows of a stratum are alike.
            _, first, group = np.unique(rows.stratum, return_index=True, return_inverse=True)
            shares = group_sums(self.weights.T, group, len(first)).T
            self._exact = _Exact(rows.take(first), shares, individual)

    @functools.cached_property
    def _nodes(self) -> Nodes | _Exact:
        return Nodes.of(self._exact.rows, self._exact.weights) or self._exact

    def _members(self, times: int) -> Nodes | _Exact:
        small = math.prod(self._exact.rows.shape) * times <= _SMALL_JOB
        return (
            self._exact
            if self.individual or (small and "_nodes" not in vars(self))
            else self._nodes
        )

    def totals(self, counts: np.ndarray, rough: bool = False) -> np.ndarray:
        """H(t). If `rough`, it need not be accurate where S is nearly 0."""
        members = self._members(counts.shape[-1] * (32 if rough else 1))
        parts = blocks(counts.shape[-1], self.shape[0] + 256)
        totals = np.concatenate([members.totals(counts[..., part]) for part in parts], axis=-1)
        low = ~(totals < -math.log(_LOW_SURVIVAL)).all(axis=(0, 1))
        if members is not self._exact and not rough and low.any():
            totals[..., low] = self._exact.totals(counts[..., low])
        return totals

    def errors(self, counts: np.ndarray) -> np.ndarray:
        """The standard error of H(t) at an estimate."""
        counts, errors = counts.ravel(), []
        for block in blocks(len(counts), self.fit.layers):
            errors.append(np.linalg.norm(self.changes(counts[block]), axis=0))
        return np.concatenate(errors)[None, None]

    @np.errstate(invalid="ignore")
    def changes(self, counts: np.ndarray, mix: Any = None, of_risk: bool = False) -> np.ndarray:
        """Each source of error's effect on H, or on 1 - S, at some times; or on `those @ mix`."""
        fit, members = self.fit, self._members(len(counts))
        mix = sparse.eye_array(len(counts), format="csr") if mix is None else sparse.csr_array(mix)
        shift = np.zeros(len(counts)) if of_risk else self.totals(counts[None, None])[0, 0]
        if (shift > -math.log(_LOW_SURVIVAL)).any():
            members = self._exact
        rows, moments = members.rows, members.moments
        strata, group = rows.groups
        starts = np.arange(len(group) + 1)
        by_stratum = sparse.csc_array((members.weights[0], group, starts))
        by_coef, by_total = (np.zeros((len(a), mix.shape[1])) for a in (fit.coef, fit.hazard.total))

        for block in blocks(len(counts), len(group)):
            each, some = rows.totals(counts[None, None, block])[0], mix[block]
            share = np.ones_like(each) if self.individual else np.exp(shift[block] - each)
            for band, ratio in enumerate(rows.ratio[:, 0]):
                at = fit.position(strata[:, None], band, counts[None, block])
                rises = share * ratio
                levels = fit.hazard.total[at][group if len(strata) > 1 else slice(None)]
                by_coef += (moments * fit.factors[band]).T @ (rises * levels) @ some
                columns = np.tile(np.arange(at.shape[1]), len(at))
                np.add.at(
                    by_total,
                    at.ravel(),
                    (by_stratum @ rises).reshape(-1, 1) * some[columns].toarray(),
                )
        layers = fit.changes(by_coef, by_total)
        if self._units is None:
            return layers
        own = np.zeros((self.rows.shape[1], mix.shape[1]))
        for block in blocks(len(counts), len(own)):
            each = self.rows.totals(counts[None, None, block])[0]
            own += (each if self.individual else -np.exp(shift[block] - each)) @ mix[block]
        return np.vstack([layers, self.sampling_changes(own)])

    def sampling_changes(self, values: np.ndarray) -> np.ndarray:
        """Each unit of the population's effect on the means of the columns."""
        if self._units is None:
            return values[:0]
        weights, (unit, size) = self.weights[0], self._units
        effects = weights[:, None] * (values - weights @ values)
        return group_sums(effects, unit, len(size)) / np.sqrt(size)[:, None]

"""The curve of a population: from every row, or from Chebyshev nodes on their predictor."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxsurv.estimands.averages import Units
from jaxsurv.estimands.steps.rows import Rows, blocks
from jaxsurv.numerics.batching import Batched
from jaxsurv.numerics.compiling import round_up
from jaxsurv.numerics.precision import precision, widest_type
from jaxsurv.numerics.quadrature import chebyshev_rule
from jaxsurv.numerics.segments import group_sums

_SMALL_JOB, _MOST_NODES, _MOST_STRATA = 2**23, 512, 16
#: Nodes give S to about 1e-13, so below this the rows themselves are summed.
_LOW_SURVIVAL = 1e-4


class _Members(NamedTuple):
    """Rows or nodes, with weights for each draw that sum to one."""

    rows: Rows
    weights: np.ndarray
    #: Members x columns: the weighted covariates that each stands for.
    moments: Any


@functools.cache
def _rule(nodes: int, shared_values: bool) -> Batched:
    def rule(values: Any, weights: Any, member: Any) -> Any:
        points, rules = chebyshev_rule(values, member * weights[None], nodes)
        return points, rules[0]

    return Batched(rule, in_axes=(None if shared_values else 0, 0, None))


class Average:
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
        self._exact = _Members(rows, self.weights, lambda: self.weights.T * rows.x)

    @functools.cached_property
    def _nodes(self) -> _Members:
        rows, (draws, size) = self.rows, self.rows.shape
        strata, group = np.unique(rows.stratum, return_inverse=True)
        values = np.log(rows.ratio[0, ..., 0])
        # exp(-H exp(value)) is bounded within pi / 2 of the real axis, which sets the rate.
        reach = np.ptp(values, axis=1).max() / 2
        if reach == 0 and not rows.x.size:
            first = np.unique(group, return_index=True)[1]
            one_each = rows._replace(x=rows.x[first], ratio=rows.ratio[:, :, first], stratum=strata)
            return _Members(
                one_each, group_sums(self.weights.T, group, len(strata)).T, lambda: one_each.x
            )
        nodes = 8 * round_up(math.ceil(4 / math.asinh(1.5 / np.clip(reach, 0.1, 1e3))), 4)
        few = (
            nodes <= _MOST_NODES and len(strata) <= _MOST_STRATA and 2 * nodes * len(strata) < size
        )
        if not few or len(rows.ratio) > 1 or widest_type() != np.float64:
            return self._exact
        member = (np.arange(len(strata))[:, None] == group).astype(float)

        def compress(weights: np.ndarray) -> Any:
            with precision(float):
                own = values[0] if draws == 1 else values
                points, rules = _rule(nodes, draws == 1).on_host(own, weights, member)
            return np.tile(points, len(strata)), rules.reshape(len(weights), -1)

        points, weights = compress(np.broadcast_to(self.weights, values.shape))
        stratum = np.repeat(strata, nodes)
        stand_ins = rows._replace(ratio=np.exp(points)[None, ..., None], stratum=stratum)
        moments = functools.cache(lambda: compress(self.weights * rows.x.T)[1].T)
        return _Members(stand_ins, weights, moments)

    def _members(self, times: int) -> _Members:
        small = math.prod(self.rows.shape) * times <= _SMALL_JOB and "_nodes" not in vars(self)
        return self._exact if small or self.individual else self._nodes

    def totals(self, counts: np.ndarray, rough: bool = False) -> np.ndarray:
        """H(t). If `rough`, it need not be accurate where S is nearly 0."""
        members = self._members(counts.shape[-1] * (32 if rough else 1))
        totals = self._totals(members, counts)
        if members is self._exact:
            return totals
        if rough:
            return np.where(np.isnan(totals), np.inf, totals)
        low = ~(totals < -math.log(_LOW_SURVIVAL)).all(axis=(0, 1))
        if low.any():
            totals[..., low] = self._totals(self._exact, counts[..., low])
        return totals

    @np.errstate(invalid="ignore", divide="ignore")
    def _totals(self, members: _Members, counts: np.ndarray) -> np.ndarray:
        weights, result = members.weights[:, None], np.empty((*self.shape, counts.shape[-1]))
        for block in blocks(counts.shape[-1], math.prod(members.rows.shape)):
            each = members.rows.totals(counts[..., block])
            if self.individual:
                result[..., block] = weights @ each
                continue
            lowest = each.min(axis=1, keepdims=True)
            np.expm1(np.subtract(lowest, each, out=each), out=each)
            result[..., block] = np.where(
                np.isinf(lowest), np.inf, lowest - np.log1p(weights @ each)
            )
        return result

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
        rows, moments = members.rows, members.moments()
        strata, group = np.unique(rows.stratum, return_inverse=True)
        by_stratum = sparse.csr_array((members.weights[0], (group, np.arange(len(group)))))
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

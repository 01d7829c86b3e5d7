"""A few stand-ins for a population's rows: Chebyshev nodes on their predictor, in each stratum."""

import functools
import math
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxsurv.estimands.steps.rows import Rows
from jaxsurv.numerics.batching import Batched
from jaxsurv.numerics.compiling import round_up
from jaxsurv.numerics.precision import matmul, precision, widest_type
from jaxsurv.numerics.quadrature import chebyshev_rule

_MOST_NODES, _MOST_STRATA = 512, 16


@functools.cache
def _rule(nodes: int, shared_values: bool) -> Batched:
    def rule(values: Any, weights: Any, member: Any) -> Any:
        points, rules = chebyshev_rule(values, member * weights[None], nodes)
        return jnp.exp(points), rules[0]

    return Batched(rule, in_axes=(None if shared_values else 0, 0, None))


@Batched
def _survival(ratios: Any, weights: Any, levels: Any) -> Any:
    alive = jnp.exp(matmul(-ratios[:, None], levels.reshape(1, -1)))
    return matmul(weights.T.ravel(), alive.reshape(weights.size, -1)) / weights.sum()


class Nodes:
    """They give the population's S to about 1e-13. Their weights may be negative."""

    def __init__(self, rows: Rows, weights: np.ndarray, count: int) -> None:
        self._population, self._weights, self._count = rows, weights, count
        self._strata, group = rows.groups
        self._member = (np.arange(len(self._strata))[:, None] == group).astype(float)
        self._ratios, self._rules = self._compress(np.broadcast_to(weights, rows.shape))
        log_ratio = np.tile(np.log(self._ratios), len(self._strata))[None]
        self.rows = replace(rows, log_ratio=log_ratio, stratum=np.repeat(self._strata, count))
        self.weights = self._rules.reshape(len(self._rules), -1)

    @classmethod
    def of(cls, rows: Rows, weights: np.ndarray) -> "Nodes | None":
        """None if they would save no work."""
        # exp(-H exp(value)) is bounded within pi / 2 of the real axis, which sets the rate.
        reach = np.ptp(rows.log_ratio[0], axis=1).max() / 2
        count = 8 * round_up(math.ceil(4 / math.asinh(1.5 / np.clip(reach, 0.1, 1e3))), 4)
        strata = len(rows.groups[0])
        few = count <= _MOST_NODES and strata <= _MOST_STRATA and 2 * count * strata < rows.shape[1]
        plain = len(rows.log_ratio) == 1 and np.isfinite(rows.state.total).all()
        return cls(rows, weights, count) if few and plain and widest_type() == np.float64 else None

    def _compress(self, weights: np.ndarray) -> Any:
        values = self._population.log_ratio[0]
        with precision(float):
            rule = _rule(self._count, len(values) == 1)
            return rule.on_host(values[0] if len(values) == 1 else values, weights, self._member)

    @functools.cached_property
    def moments(self) -> np.ndarray:
        """Nodes x columns: the weighted covariates that each stands for."""
        columns = self._weights * self._population.x.T
        return self._compress(columns)[1].reshape(len(columns), -1).T

    def totals(self, counts: np.ndarray) -> np.ndarray:
        """As `Average.totals`; infinite where S is lost in rounding error."""
        rows, times = self._population, counts.shape[-1]
        counts = np.pad(counts, ((0, 0), (0, 0), (0, round_up(times, 2) - times)))
        levels = rows.state.at(rows.fit.position(self._strata[:, None], 0, counts))
        with precision(float):
            alive = _survival.on_host(self._ratios, self._rules, levels)[:, None, :times]
        begun = np.max(levels[..., :times], axis=1, keepdims=True) > 0
        with np.errstate(divide="ignore"):
            return np.where(begun, -np.log(alive.clip(0, 1)), 0)

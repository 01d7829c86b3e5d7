"""The gradient and Hessian of independent rows, from their derivatives by a few predictors."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.inference.objective import weigh
from jaxsurv.numerics.precision import inner_products, matmul


def _along(function: Callable[[list[Array]], Any], index: int) -> Callable[[list[Array]], Any]:
    """A function's value, and its derivative as one predictor rises for all rows at once.

    Rows are independent, so that is each row's derivative by its own predictor.
    """

    def derivative(at: list[Array]) -> Any:
        def moved(predictor: Array) -> Any:
            return function([*at[:index], predictor, *at[index + 1 :]])

        return jax.jvp(moved, (at[index],), (jnp.ones_like(at[index]),))

    return derivative


class Rows(NamedTuple):
    """Some rows, at one value of the coefficients."""

    #: Gives each row's log-likelihood from the predictors.
    function: Callable[[list[Array]], Array]
    #: Each has a value for each row, or a single one for all.
    predictors: list[Array]
    #: The columns in groups, each with the number of its predictor. None is an intercept.
    groups: list[tuple[int, Array | None]]
    weights: Array
    #: See `Roles.reverse`.
    reverse: bool

    @property
    def _used(self) -> list[int]:
        return sorted({a for a, _ in self.groups})

    def _moved(self, changes: Array) -> list[Array]:
        return [p + change for p, change in zip(self.predictors, changes, strict=True)]

    @property
    def _unmoved(self) -> Array:
        return jnp.zeros(len(self.predictors), self.weights.dtype)

    def scores(self) -> Array:
        """Rows x coefficients."""
        slopes: Any
        if self.reverse:
            slopes = jax.jacfwd(lambda c: self.function(self._moved(c)))(self._unmoved).T
        else:
            slopes = {a: _along(self.function, a)(self.predictors)[1] for a in self._used}
        parts = [
            weigh(slopes[a], self.weights)[None] * (1 if z is None else z) for a, z in self.groups
        ]
        return jnp.vstack(parts).T

    def totals(self) -> Any:
        """Sums over the rows, which can be added to those of other rows and then `assemble`d."""
        return self._in_reverse() if self.reverse else self._by_pairs()

    def _by_pairs(self) -> Any:
        found: dict[tuple[int, ...], Array] = {}
        for a, b in itertools.combinations_with_replacement(self._used, 2):
            both = _along(_along(self.function, a), b)(self.predictors)
            (value, found[(a,)]), (_, found[a, b]) = both
            found.setdefault((), value)
        groups, rows = self.groups, {key: weigh(a, self.weights) for key, a in found.items()}
        stacked, place = jnp.stack(list(rows.values())), list(rows).index
        totals = stacked.sum(axis=1, keepdims=True)
        moments = [totals if z is None else inner_products(stacked, z) for _, z in groups]

        def block(i: int, j: int) -> Array:
            (a, left), (b, right) = groups[i], groups[j]
            if left is None:
                return moments[j][place((a, b))][None]
            if right is None:
                return moments[i][place((a, b))][:, None]
            return inner_products(left, right * rows[a, b][None])

        gradient = [moment[place((a,))] for moment, (a, _) in zip(moments, groups, strict=True)]
        upper = [[block(i, j) for j in range(i, len(groups))] for i in range(len(groups))]
        return totals[place(()), 0], gradient, upper

    def _in_reverse(self) -> Any:
        """The slope by a predictor with a single value comes out summed over the rows."""

        def slopes(changes: Array) -> Any:
            value, slope = jax.value_and_grad(
                lambda at: weigh(self.function(at), self.weights).sum()
            )(self._moved(changes))
            return slope, (value, slope)

        bends, (value, slope) = jax.jacfwd(slopes, has_aux=True)(self._unmoved)
        sizes = [1 if z is None else len(z) for _, z in self.groups]
        owners, starts = np.repeat([a for a, _ in self.groups], sizes), np.cumsum([0, *sizes])

        def summed(z: Array | None, values: Array) -> Array:
            return values.sum(axis=0, keepdims=True) if z is None else matmul(z, values)

        # Against an intercept, a group's curvature is its sum against that predictor.
        sums = jnp.vstack([summed(z, bends[a]) for a, z in self.groups])
        plain = np.repeat([z is None for _, z in self.groups], sizes)
        hessian = jnp.where(plain[None], sums[:, owners], sums[:, owners].T)
        columns = [
            (i, a, z) for i, (a, z) in zip(starts, self.groups, strict=False) if z is not None
        ]
        for (i, a, left), (j, b, right) in itertools.combinations_with_replacement(columns, 2):
            block = matmul(left, right.T * bends[a][:, b, None])
            hessian = jax.lax.dynamic_update_slice(hessian, block, (i, j))
            hessian = jax.lax.dynamic_update_slice(hessian, block.T, (j, i))
        return value, [summed(z, slope[a]) for a, z in self.groups], hessian


def assemble(totals: Any) -> tuple[Array, Array, Array]:
    """The value, the gradient and the Hessian."""
    value, gradients, upper = totals
    if isinstance(upper, list):
        order = range(len(upper))
        upper = jnp.block(
            [[upper[i][j - i] if i <= j else upper[j][i - j].T for j in order] for i in order]
        )
    return value, jnp.concatenate(gradients), upper

"""Rules that replace an integral, or a sum over many rows, by a short weighted sum."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import chebyshev

from jaxsurv.numerics.precision import matmul

_RADIX = 8
_DROPPED_ORDERS = (0, 2, 4)


def tanh_sinh(count: int, first: float, last: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes from `first` to 1 - `last`, and weights. The integrand may be singular at 0."""
    low, high = np.arcsinh(np.log([first, 1 / last]) / np.pi)
    grid, step = np.linspace(low, high, count, retstep=True)
    odds = np.exp(np.pi * np.sinh(grid))
    x = odds / (1 + odds)
    return x, step * np.pi * np.cosh(grid) * x / (1 + odds)


def _chebyshev_polynomials(x: Array, count: int) -> list[Array]:
    values = [jnp.ones_like(x), x]
    for order in range(2, count):
        values.append(2 * values[order // 2] * values[(order + 1) // 2] - values[order % 2])
    return values[:count]


def _products_to_weights(nodes: int) -> np.ndarray:
    """The linear map from the means of T_8i * T_j, for j < 8, to each rule's weights."""
    products = np.zeros((nodes, nodes))
    for order in range(nodes):
        high, low = order // _RADIX * _RADIX, order % _RADIX
        np.add.at(products[order], [high + low, abs(high - low)], 0.5)
    basis = chebyshev.chebvander(chebyshev.chebpts1(nodes), nodes - 1) * 2 / nodes
    basis[:, 0] /= 2
    moments = np.linalg.inv(products)
    kept = [nodes - dropped for dropped in _DROPPED_ORDERS]
    return np.concatenate([basis[:, :k] @ moments[:k] for k in kept]).T


def chebyshev_rule(
    values: Float[Array, " rows"], weights: Float[Array, "groups rows"], nodes: int
) -> tuple[Float[Array, " nodes"], Float[Array, "rules groups nodes"]]:
    """Points and signed weights whose sum of a smooth function is close to that of the rows.

    The first rule is exact for polynomials of degree below `nodes`, a multiple of 8. The others
    use the same points with lower degrees, so the gap between them measures the error.
    """
    low, high = values.min(), values.max()
    centre, radius = (low + high) / 2, (high - low) / 2
    scaled = (values - centre) * (1 / jnp.where(radius > 0, radius, 1))
    # One matrix product of two short recurrences gives every moment.
    *fine, step = _chebyshev_polynomials(scaled, _RADIX + 1)
    coarse = _chebyshev_polynomials(step, nodes // _RADIX)
    means = matmul(jnp.stack([w * t for w in weights for t in coarse]), jnp.stack(fine).T)
    rules = matmul(means.reshape(-1, nodes), _products_to_weights(nodes).astype(values.dtype))
    points = centre + radius * chebyshev.chebpts1(nodes).astype(values.dtype)
    return points, rules.reshape(len(weights), -1, nodes).swapaxes(0, 1)

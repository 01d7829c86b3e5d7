"""Natural cubic splines, with the same basis as R's `splines::ns`."""

import numpy as np


def quantile_knots(x: np.ndarray, count: int, boundary: np.ndarray) -> np.ndarray:
    """Interior knots at quantiles. Any that fall on a boundary move slightly inside, as in R."""
    inside = x[(x >= boundary[0]) & (x <= boundary[1])]
    knots = np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1])
    for edge in boundary:
        others = knots[knots != edge]
        if others.size:
            knots[knots == edge] += (others[np.abs(others - edge).argmin()] - edge) / 8
    return knots


def natural_spline(x: np.ndarray, knots: np.ndarray, boundary: np.ndarray) -> np.ndarray:
    """Rows x (knots + 1) basis functions, linear outside the boundary and zero at its start."""
    from scipy.interpolate import BSpline

    sequence = np.concatenate([np.repeat(boundary[0], 4), knots, np.repeat(boundary[1], 4)])
    splines = np.eye(len(knots) + 4)[:, 1:]
    curvature = BSpline(sequence, splines, 3)(boundary, nu=2)
    straight_at_ends = np.linalg.qr(curvature.T + 0.0, mode="complete")[0][:, 2:]
    basis = BSpline(sequence, splines @ straight_at_ends, 3)
    nearest = np.clip(x, *boundary)
    values, outside = basis(nearest), x != nearest
    values[outside] += (x - nearest)[outside, None] * basis(nearest[outside], nu=1)
    return values

"""Linear mixed models of a marker, and predictions that use only a subject's past."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxsurv.inference.data import number_labels, one_per_row
from jaxsurv.inference.solve import run_newton
from jaxsurv.inference.status import Status
from jaxsurv.models.reml import Sums, product, shrinkage
from jaxsurv.numerics.compiling import jit, pad, round_up
from jaxsurv.numerics.precision import as_array, float_type, is_traced, keeps_float64, matmul
from jaxsurv.numerics.segments import group_sums, library, running_sum
from jaxsurv.numerics.sorting import order_within

MAX_RANDOM_EFFECTS = 6


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class MixedResult:
    """A fit by `reml`. Unless it converged, every estimate in it is NaN."""

    coef: Array
    covariance: Array
    #: The random effects have the covariance `root @ root.T`.
    root: Array
    residual_variance: Array
    #: The restricted log-likelihood, as in nlme and lme4.
    log_likelihood: Array
    #: A `Status`, as an integer.
    status: Array
    #: Whether each fixed and then each random column depends on those before it.
    redundant: Array

    @property
    def random_covariance(self) -> Any:
        return self.root @ self.root.swapaxes(-1, -2)

    @property
    def converged(self) -> Array:
        return self.status == Status.CONVERGED.value


@keeps_float64
def reml(x: Any, z: Any, y: Any, id: Any, *, subjects: int | None = None) -> MixedResult:
    """Fit y = x @ coef + z @ (a subject's normal effects) + noise. Works under `jit` and `vmap`.

    Args:
        x: Rows x fixed terms, with a column of ones for an intercept.
        z: Rows x random terms, likewise. Their covariance is unstructured.
        y: The marker; NaN where it was not measured.
        id: Each row's subject.
        subjects: Under `jit`, saying that `id` counts from 0 to below this saves time.
    """
    x, z, y, id = _checked(x, z, y, id)
    if subjects is None:
        id = number_labels(id, "id")
        subjects = len(y) if is_traced(id) else _shared_size(int(id.max()) + 1)
    x, z, y, id = _padded(x, z, y, id)
    return _reml(x, z, y, id, subjects)


@keeps_float64
def past_effects(
    fit: MixedResult, x: Any, z: Any, y: Any, id: Any, time: Any
) -> Float[Array, "rows q"]:
    """At each row, the subject's predicted random effects from its values up to that time.

    The smoothed marker is `x @ fit.coef + (z * effects).sum(1)`. Rows may come in any order.
    """
    x, z, y, id = _checked(x, z, y, id)
    id, rows = number_labels(id, "id"), len(y)
    order = order_within(one_per_row(time, "time", rows), id)
    x, z, y, id, order = _padded(x, z, y, id, order)
    if isinstance(order, np.ndarray):
        order[rows:] = np.arange(rows, len(order))
    effects = _past_effects(fit, x, z, y, id, order)
    return effects[:rows] if is_traced(effects) else np.asarray(effects)[:rows]  # type: ignore[return-value]


def _checked(x: Any, z: Any, y: Any, id: Any) -> tuple[Any, ...]:
    x, z, y = map(as_array, (x, z, y))
    if y.ndim != 1 or any(a.ndim != 2 or len(a) != len(y) or not a.size for a in (x, z)):
        raise ValueError(
            f"`x` and `z` need columns and a row for each value of `y`; got the shapes {x.shape}, "
            f"{z.shape} and {y.shape}."
        )
    if z.shape[1] > MAX_RANDOM_EFFECTS:
        raise ValueError(f"There can be {MAX_RANDOM_EFFECTS} random effects, not {z.shape[1]}.")
    dtype = float_type(x, z, y)
    return *(a.astype(dtype, copy=False) for a in (x, z, y)), one_per_row(id, "id", len(y))


def _shared_size(size: int) -> int:
    return max(512, round_up(size, 1 if size <= 2**12 else 8))


def _padded(x: Any, z: Any, y: Any, *others: Any) -> list[Any]:
    """With the rows last, and on the host with unmeasured rows added, to share compiled code."""
    if library(x, z, y, others) is not np:
        return [x.T, z.T, y, *others]
    size = _shared_size(len(y))
    columns = [[pad(column, size) for column in a.T] for a in (x, z)]
    return [*columns, pad(y, size, np.nan), *(pad(a, size) for a in others)]


def _orthonormal(columns: Array, seen: Array) -> tuple[Array, Array, Array]:
    """Columns of mean square 1, the triangle that restores them, and which were redundant."""
    count, eps = jnp.maximum(seen.sum(), 1).astype(columns.dtype), jnp.finfo(columns.dtype).eps
    columns = jnp.where(seen[None], columns, 0)
    squares, index = (columns**2).sum(axis=1), jnp.arange(len(columns))

    def remove(rest: Array, j: Array) -> tuple[Array, Any]:
        shares = matmul(rest, rest[j])
        lost = ~(shares[j] > (1e3 * eps) ** 2 * squares[j])
        norm = jnp.sqrt(jnp.where(lost, count, shares[j]) / count)
        shares = jnp.where(index > j, shares / (count * norm), jnp.where(index == j, norm, 0))
        unit = rest[j] / norm
        changed = jnp.where((index == j)[:, None], unit[None], rest - shares[:, None] * unit[None])
        return changed, (shares, lost)

    columns, (triangle, lost) = jax.lax.scan(remove, columns, index)
    return columns, triangle, lost


@jit("subjects")
def _reml(x: Any, z: Any, y: Array, id: Array, subjects: int) -> MixedResult:
    seen, (p, q) = ~jnp.isnan(y), (len(x), len(z))
    w, to_w, lost_w = _orthonormal(jnp.vstack([*x, y]), seen)
    z, to_z, lost_z = _orthonormal(jnp.vstack(list(z)), seen)
    both, count = jnp.vstack([z, w]), seen.sum().astype(y.dtype)
    products = group_sums((z[:, None] * both[None]).reshape(-1, len(y)).T, id, subjects)
    products = products.T.reshape(q, -1, subjects)
    sums = Sums(products[:, :q], products[:, q:], matmul(w, w.T), count - p)

    # A zero on the diagonal is always stationary, so no whole step may land there.
    start = 0.7 * np.eye(q, dtype=y.dtype)[np.tril_indices(q)]
    found = run_newton(sums.derivatives, jnp.asarray(start), count)
    root = sums.root(found.u)
    factor = jnp.linalg.cholesky(sums.whitened(root)[2])
    variance = (factor[-1, -1] * to_w[-1, -1]) ** 2 / sums.freedom
    # `upper` is the Cholesky factor of [x y]' V^-1 [x y] in the data's units.
    upper = matmul(factor.T, to_w)
    inverse = solve_triangular(upper[:p, :p], jnp.eye(p, dtype=y.dtype))
    logs = jnp.log(jnp.diagonal(to_w))
    constant = sums.freedom * (logs[-1] + (1 + jnp.log(2 * np.pi / sums.freedom)) / 2)
    estimates = (
        matmul(inverse, upper[:p, -1]),
        variance * matmul(inverse, inverse.T),
        jnp.sqrt(variance) * solve_triangular(to_z, root),
        variance,
        -(found.loss + logs[:-1].sum() + constant),
    )
    redundant = jnp.concatenate([lost_w[:-1], lost_z])
    noiseless = lost_w[-1] | (jnp.abs(root).max() > jnp.finfo(y.dtype).eps ** (-1 / 3))
    status = jnp.where(noiseless, Status.INFINITE.value, found.status)
    status = jnp.where(redundant.any() | ~sums.identified(count), Status.NOT_UNIQUE.value, status)
    finite = jnp.isfinite(to_w.sum() + to_z.sum()) & (count > p)
    status = jnp.where(finite, status, Status.INVALID_DATA.value)
    return MixedResult(*(jnp.where(status == 0, a, jnp.nan) for a in estimates), status, redundant)  # type: ignore[call-arg]


@jit()
def _past_effects(fit: MixedResult, x: Any, z: Any, y: Array, id: Array, order: Array) -> Array:
    residual = y - matmul(fit.coef, jnp.vstack(list(x)))
    root, q = fit.root / jnp.sqrt(fit.residual_variance), len(z)
    # In the coordinates of `root` the effects are standard normal, whatever the units of `z`.
    both = jnp.vstack([matmul(root.T, jnp.vstack(list(z))), residual])[:, order]
    both = jnp.where(jnp.isnan(both).any(axis=0)[None], 0, both)
    sums = running_sum((both[:q, None] * both[None]).reshape(-1, len(y)).T, id[order])
    sums = sums.T.reshape(q, q + 1, -1)
    gain, _ = shrinkage(jnp.eye(q, dtype=y.dtype), sums[:, :q])
    effects = product(root[..., None], product(gain, sums[:, q:]))[:, 0].T
    return jnp.zeros_like(effects).at[order].set(effects)

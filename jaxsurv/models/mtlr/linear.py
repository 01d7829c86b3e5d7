"""Fitting a linear MTLR by L-BFGS, and choosing its penalty by cross-validation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.inference.lbfgs import descend
from jaxsurv.inference.solve import follow_optax
from jaxsurv.inference.status import Status
from jaxsurv.models.mtlr.likelihood import shares, to_logits, to_scores
from jaxsurv.models.mtlr.problem import Problem, penalty_matrix
from jaxsurv.numerics.blocks import Take
from jaxsurv.numerics.precision import matmul

FOLDS, PATH_LENGTH, LBFGS_STEPS = 5, 28, 2000
_PATH_RATIO, _PATIENCE, _ROUGH = 10**-0.4, 2, 1e-3
_MOST_FEATURES_TO_ROTATE = 300
#: A fold may have no event in an interval. This pull keeps that interval's bias finite.
_BIAS_PULL = 0.01


class Solution(NamedTuple):
    coef: Array
    #: The mean negative log-likelihood plus the penalty.
    objective: Array
    converged: Array
    steps: Array


class Curvature(NamedTuple):
    """The Hessian is close to (the features' covariance) x (that of the baseline) + the penalty."""

    intervals: Array
    #: The eigenvectors of the covariance, unless there are very many, and its eigenvalues.
    rotation: Array | None
    spreads: Array

    @classmethod
    def of(cls, problem: Problem) -> "Curvature":
        rotates = problem.shape[1] <= _MOST_FEATURES_TO_ROTATE

        def summand(take: Take, weights: Array) -> tuple[Array, Array]:
            z = problem.features(take)[1:]
            logits = jnp.broadcast_to(
                problem.baseline[:, None], (len(problem.baseline), len(weights))
            )
            _, possible, open_ = shares(logits, take(problem.y.ranges))
            scores = possible - open_
            spread = matmul(z * weights[None], z.T) if rotates else matmul(z**2, weights)
            return matmul(scores * weights[None], scores.T), spread

        intervals, spreads = problem.sum(summand, problem.weights / problem.weights.sum())
        if not (rotates and spreads.size):
            return cls(intervals, None, spreads.ravel())
        rotation, spreads = jax.lax.linalg.eigh(spreads)
        return cls(intervals, rotation, jnp.maximum(spreads, 0))

    def whitener(self, problem: Problem, penalty: Array) -> Any:
        """A map to changes of the coefficients, from coordinates in which the loss is round."""
        (cuts, _), dtype = problem.shape, penalty.dtype
        floor, identity = jnp.finfo(dtype).eps ** 0.6, jnp.eye(cuts, dtype=dtype)
        sums = to_logits(identity)
        by_score = matmul(sums.T, matmul(self.intervals, sums))
        # The bias of an empty interval stays where it is.
        held = self.intervals + jnp.diag(jnp.where(problem.support.live, floor, 1).astype(dtype))
        bias = matmul(sums, _inverse_root(matmul(sums.T, matmul(held, sums))))
        root = _inverse_root(by_score + penalty + floor * identity)
        vectors, share = jax.lax.linalg.eigh(matmul(root.T, matmul(by_score, root)))
        share, basis = jnp.clip(share, 0, 1)[:, None], matmul(sums, matmul(root, vectors))
        scale = jax.lax.rsqrt(share * self.spreads[None] + 1 - share + floor)

        def change(u: Array) -> Array:
            u = u.reshape(cuts, -1)
            slopes = matmul(basis, u[:, 1:] * scale)
            slopes = slopes if self.rotation is None else matmul(slopes, self.rotation.T)
            return jnp.concatenate([matmul(bias, u[:, :1]), slopes], axis=1)

        return change


def _inverse_root(matrix: Array) -> Array:
    vectors, values = jax.lax.linalg.eigh(matrix)
    return (
        vectors * jax.lax.rsqrt(jnp.maximum(values, jnp.finfo(values.dtype).eps * values[-1]))[None]
    )


def _solve(
    problem: Problem,
    curvature: Curvature,
    l2: Array,
    start: Array,
    weights: Array,
    tolerance: Any,
    max_steps: int,
    pull: Any = 0.0,
    optimizer: Any = None,
) -> Solution:
    penalty = penalty_matrix(l2, problem.y.smoothness, problem.shape[0])
    change, weights = curvature.whitener(problem, penalty), weights / weights.sum()

    def extra(coef: Array) -> Array:
        scores, drift = to_scores(coef)[:, 1:], coef[:, 0] - problem.baseline
        anchor = pull * matmul(drift, matmul(curvature.intervals, drift))
        return (jnp.sum(scores * matmul(penalty, scores)) + anchor) / 2

    def evaluate(u: Array) -> tuple[Array, Array]:
        step, back = jax.vjp(change, u)
        (value, slope), (cost, rise) = (
            problem.loss(start + step, weights),
            jax.value_and_grad(extra)(start + step),
        )
        return value + cost, back(slope + rise)[0]

    u, count = jnp.zeros(start[1:].size, start.dtype), jnp.int32(0)
    if optimizer is not None:
        u, count = follow_optax(_with_gradient(evaluate), u, None, optimizer, max_steps)
    end = descend(evaluate, u, tolerance, max_steps)
    # Rounding error may stop the search a little short of its tolerance.
    converged = jnp.linalg.norm(end.gradient) <= 30 * tolerance
    return Solution(start + change(end.point), end.value, converged, end.steps + count)


def _with_gradient(evaluate: Any) -> Any:
    loss = jax.custom_vjp(lambda u: evaluate(u)[0])
    loss.defvjp(evaluate, lambda gradient, seed: (seed * gradient,))
    return loss


class Path(NamedTuple):
    """Penalties from strong to weak, and each one's held-out loss; NaN where the search ended."""

    l2: Array
    loss: Array


class _Search(NamedTuple):
    place: Array
    coef: Array  #: Of each fold.
    best: Array  #: The first fold's coefficients at the best penalty so far.
    loss: Array


def cross_validate(
    problem: Problem, curvature: Curvature, start: Array, folds: int
) -> tuple[Path, Array]:
    """Each penalty starts from the fits of the one before. The path ends once the loss rises."""
    weights, fold, dtype = problem.weights, problem.y.fold, start.dtype
    # At the first penalty the features have almost no effect.
    strongest = 10 * jnp.diagonal(curvature.intervals).sum() * problem.shape[0]
    strongest *= jnp.maximum(curvature.spreads.max(initial=0), jnp.finfo(dtype).tiny)
    l2 = strongest * (_PATH_RATIO ** np.arange(PATH_LENGTH)).astype(dtype)

    def step(now: _Search) -> _Search:
        def one(each: tuple[Array, Array]) -> tuple[Array, Array, Array]:
            held = jnp.where(fold == each[0], weights, 0)
            coef = _solve(
                problem, curvature, l2[now.place], each[1], weights - held, _ROUGH, 200, _BIAS_PULL
            ).coef
            return coef, problem.loss(coef, held)[0], held.sum()

        coef, losses, sizes = jax.lax.map(one, (jnp.arange(folds, dtype=fold.dtype), now.coef))
        loss = now.loss.at[now.place].set(losses.sum() / sizes.sum())
        best = jnp.where(jnp.nanargmin(loss) == now.place, coef[0], now.best)
        return _Search(now.place + 1, coef, best, loss)

    def going(now: _Search) -> Array:
        return (now.place < PATH_LENGTH) & (
            now.place <= jnp.maximum(jnp.nanargmin(now.loss), 2) + _PATIENCE
        )

    begin = _Search(
        jnp.int32(0), jnp.stack([start] * folds), start, jnp.full(PATH_LENGTH, jnp.nan, dtype)
    )
    end = jax.lax.while_loop(going, step, begin)
    return Path(l2, end.loss), end.best


def _check_optimum(problem: Problem, curvature: Curvature, moved: Array) -> tuple[Array, Array]:
    """A status and its features, from how the coefficients `moved` as a tiny penalty was lifted."""
    live, dtype, spreads = problem.support.live, moved.dtype, curvature.spreads
    moved = jnp.where(live[:, None], moved, moved[jnp.argmax(live)][None])[:, 1:]
    endless = jnp.ptp(moved, axis=0) * jnp.ptp(problem.x.astype(dtype), axis=0) / problem.scale > 2
    involved = flat = spreads < jnp.finfo(dtype).eps ** 0.7 * spreads.max()
    if curvature.rotation is not None:
        involved = jnp.any((abs(curvature.rotation) > 1e-3) & flat[None], 1)
    status = jnp.where(endless.any(), Status.INFINITE.value, jnp.int32(Status.CONVERGED))
    status = jnp.where(flat.any(), Status.NOT_UNIQUE.value, status)
    return status, jnp.where(flat.any(), involved, endless)


class LinearFit(NamedTuple):
    solution: Solution
    l2: Array
    path: Path | None
    status: Array
    #: Which features are behind a failure.
    culprit: Array


def fit(
    problem: Problem, folds: int, unpenalised: bool, optimizer: Any, max_steps: int | None
) -> LinearFit:
    """With `folds`, l2 is cross-validated. An `unpenalised` fit is checked for an optimum."""
    curvature, dtype, features = Curvature.of(problem), problem.weights.dtype, problem.shape[1]
    start = jnp.pad(problem.baseline[:, None], ((0, 0), (0, features)))
    l2, path = problem.y.l2, None
    if folds:
        path, start = cross_validate(problem, curvature, start, folds)
        l2 = path.l2[jnp.maximum(jnp.nanargmin(path.loss), 0)]
    tolerance, steps = 1e-8 if dtype == jnp.float64 else 3e-6, max_steps or LBFGS_STEPS

    def solve(start: Array, l2: Array) -> Solution:
        return _solve(
            problem, curvature, l2, start, problem.weights, tolerance, steps, 0.0, optimizer
        )

    status, culprit = jnp.int32(Status.CONVERGED), jnp.zeros(features, bool)
    if not (unpenalised and features):
        found = solve(start, l2)
    else:  # Only a weight that is on its way to infinity is held back by a tiny penalty.
        penalties = jnp.array([100 * tolerance * curvature.spreads.mean(), 0], dtype)
        _, both = jax.lax.scan(lambda at, l2: ((end := solve(at, l2)).coef, end), start, penalties)
        found = jax.tree.map(lambda a: a[1], both)
        status, culprit = _check_optimum(problem, curvature, both.coef[1] - both.coef[0])
    status = jnp.where(~found.converged & (status == 0), Status.NOT_CONVERGED.value, status)
    distinct = jnp.diff(problem.y.cuts, prepend=0) > 0
    status = jnp.where(jnp.any(problem.support.blurred & distinct), Status.NOT_UNIQUE.value, status)
    return LinearFit(
        found, l2, path, jnp.where(problem.status == 0, status, problem.status), culprit
    )

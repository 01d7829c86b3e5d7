"""Running an optimiser until it stops, and saying why it did."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jaxsurv.inference.newton import NewtonState, newton, project
from jaxsurv.inference.objective import Objective
from jaxsurv.inference.status import Status
from jaxsurv.numerics.precision import matmul

NEWTON_STEPS, OPTAX_STEPS = 200, 20_000
_FLAT_STEPS = 4


class Solution(NamedTuple):
    """Where a search ended. The fields are in the objective's own coordinates."""

    u: Array
    loss: Array
    hessian: Array
    free: Array
    status: Array
    culprit: Array
    steps: Array


class _Tolerances(NamedTuple):
    converged: Array  #: A Newton decrement below this, with a small step, is an optimum.
    typical: Array  #: The same, if a subsample has shown that no few rows matter much.
    flat: Array  #: Several decrements below this, with large steps, is a slide to infinity.
    step: float
    inflation: float  #: A variance inflation above this is lost in rounding error.

    @classmethod
    def of(cls, size: Array) -> "_Tolerances":
        if size.dtype == jnp.float32:
            return cls(size * 1e-9, size * 1e-9, size * 1e-8, 1e-3, 2e4)
        # The last step is always taken, so these bound only the relative error of the Hessian:
        # to 1e-8, or to 3e-5 where that saves a pass over very many rows.
        return cls(size * 1e-16, size * 1e-9, size * 1e-9, 1e-4, 1e11)


class _Search(NamedTuple):
    u: Array
    newton: NewtonState
    hessian: Array
    first_inflation: Array
    flat: Array
    steps: Array
    status: Array
    head_start: Any


def _search(
    derivatives: Callable[[Array, Any], tuple[Array, Array, Array]],
    start: Array,
    size: Array,
    sign: Array | None,
    head_start: Any,
    max_steps: int,
    enough: float,
) -> _Search:
    optimizer, tolerance = newton(), _Tolerances.of(size)
    slack = 64 * jnp.finfo(size.dtype).eps * size + tolerance.flat

    def step(now: _Search) -> _Search:
        head = now.head_start
        value, gradient, hessian = derivatives(now.u, None if head is None else head.thin)
        if head is not None:
            head, gradient, hessian = head.correct(now.u, gradient, hessian)
        updates, state = optimizer.update(
            gradient, now.newton, now.u, value=value, hessian=hessian, sign=sign, slack=slack
        )
        u, counts, undefined = now.u + updates, state.accepted, state.value == jnp.inf
        if head is not None:
            head, u, state, exact = head.advance(u, state, start, size, now.steps)
            counts, undefined = counts & exact, undefined & exact
        small = jnp.all(jnp.abs(state.direction) <= tolerance.step * (1 + jnp.abs(u) / 16))
        flat = jnp.where(
            counts & ~small & (state.decrement < tolerance.flat), now.flat + 1, now.flat
        )
        status = jnp.where(flat >= _FLAT_STEPS, Status.INFINITE.value, now.status)
        limit = jnp.where(head is not None and head.typical, tolerance.typical, tolerance.converged)
        done = counts & small & (state.decrement <= limit)
        done |= counts & (state.decrement < enough)
        status = jnp.where(done, Status.CONVERGED.value, status)
        status = jnp.where(undefined, Status.INVALID_DATA.value, status)
        unseen = counts & jnp.isinf(now.first_inflation)
        first = jnp.where(unseen, state.inflation, now.first_inflation)
        return _Search(u, state, hessian, first, flat, now.steps + 1, status, head)

    first = _Search(
        start,
        optimizer.init(start),
        hessian=jnp.zeros(start.shape * 2, start.dtype),
        first_inflation=jnp.full_like(start, jnp.inf),
        flat=jnp.int32(0),
        steps=jnp.int32(0),
        status=jnp.int32(Status.NOT_CONVERGED),
        head_start=head_start,
    )
    return jax.lax.while_loop(
        lambda now: (now.status == Status.NOT_CONVERGED.value) & (now.steps < max_steps),
        step,
        first,
    )


def run_newton(
    derivatives: Callable[[Array, Any], tuple[Array, Array, Array]],
    start: Array,
    size: Array,
    sign: Array | None = None,
    head_start: Any = None,
    max_steps: int = NEWTON_STEPS,
    enough: float = -math.inf,
) -> Solution:
    """Minimise by damped Newton steps, and diagnose a failure.

    A rough search can stop early, at a Newton decrement below `enough`.
    """
    end = _search(derivatives, start, size, sign, head_start, max_steps, enough)
    state, limit = end.newton, _Tolerances.of(size).inflation
    # Collinear columns are singular everywhere; a slide to infinity only becomes so.
    dependent = jnp.isfinite(end.first_inflation) & (end.first_inflation > limit)
    singular = jnp.isfinite(state.inflation) & (state.inflation > limit)
    status = jnp.where(jnp.isinf(state.inflation[0]), Status.NOT_CONVERGED.value, end.status)
    status = jnp.where(singular.any(), Status.INFINITE.value, status)
    status = jnp.where((singular & dependent).any(), Status.NOT_UNIQUE.value, status)
    moving = jnp.abs(state.direction) > 0.05 * jnp.abs(state.direction).max()
    culprit = jnp.where(singular.any(), singular, moving)
    culprit = jnp.where(status == Status.NOT_UNIQUE.value, dependent, culprit)
    culprit &= status >= Status.NOT_UNIQUE.value
    loss = state.value - jnp.where(status == Status.CONVERGED.value, state.decrement / 2, 0)
    return Solution(end.u, loss, end.hessian, state.free, status, culprit, end.steps)


def follow_optax(
    loss: Callable[[Array], Array], start: Array, sign: Array | None, optimizer: Any, steps: int
) -> tuple[Array, Array]:
    """Where an optax optimiser stops, and after how many steps."""
    optimizer, tolerance = optax.with_extra_args_support(optimizer), _optax_tolerance(start)

    def step(now: tuple[Any, ...]) -> tuple[Any, ...]:
        u, state, _, count = now
        value, slope = jax.value_and_grad(loss)(u)
        if sign is not None:
            slope = jnp.where((u == 0) & (sign * slope > 0), 0, slope)
        updates, state = optimizer.update(slope, state, u, value=value, grad=slope, value_fn=loss)
        going = jnp.abs(slope).max() > tolerance
        return jnp.where(going, project(u + updates, sign), u), state, going, count + 1

    first = (start, optimizer.init(start), jnp.array(True), jnp.int32(0))
    u, _, _, count = jax.lax.while_loop(lambda now: now[2] & (now[3] < steps), step, first)
    return u, count


def _optax_tolerance(like: Array) -> float:
    return 1e-4 if like.dtype == jnp.float32 else 1e-7


def _run_optax(objective: Objective, sign: Array | None, optimizer: Any, steps: int) -> Solution:
    """Let an optax optimiser search; Newton's method then checks the point that it found."""

    def loss(u: Array) -> Array:
        return objective.loss(project(u, sign)) / objective.size

    u, count = follow_optax(loss, objective.start, sign, optimizer, steps)
    checked = run_newton(objective.derivatives, u, objective.size, sign)
    gap = u - checked.u
    close = matmul(gap, matmul(checked.hessian, gap))
    missed = ~(close < jnp.maximum(1e-4, 1e3 * _optax_tolerance(u) ** 2 * objective.size))
    missed &= (checked.status == Status.CONVERGED.value) | ~jnp.isfinite(u).all()
    status = jnp.where(missed, Status.NOT_CONVERGED.value, checked.status)
    return checked._replace(status=status, steps=count)


def solve(objective: Objective, optimizer: Any, max_steps: int | None) -> Solution:
    """The best solution over the objective's regions."""

    def within(sign: Array | None) -> Solution:
        if optimizer is not None:
            return _run_optax(objective, sign, optimizer, max_steps or OPTAX_STEPS)
        start, size, steps = objective.start, objective.size, max_steps or NEWTON_STEPS
        return run_newton(objective.derivatives, start, size, sign, objective.head_start(), steps)

    if objective.signs is None:
        best = within(None)
    else:
        every = jax.lax.map(within, jnp.asarray(objective.signs, objective.start.dtype))
        best = jax.tree.map(lambda a: a[jnp.argmin(every.loss)], every)
        unfinished = jnp.any(every.status == Status.NOT_CONVERGED.value) & (best.status == 0)
        best = best._replace(status=jnp.where(unfinished, Status.NOT_CONVERGED.value, best.status))
    lost = (best.status == Status.NOT_CONVERGED.value) & objective.overflows(best.u)
    best = best._replace(status=jnp.where(lost, Status.INFINITE.value, best.status))
    usable = objective.status == Status.CONVERGED.value
    return best._replace(
        status=jnp.where(usable, best.status, objective.status), culprit=best.culprit & usable
    )

"""Posterior sampling with the No-U-Turn sampler."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.inference.chains import Chain, Stage, Trace, Whitening, run_chain, start_chains, tune
from jaxsurv.inference.data import Data, prepare
from jaxsurv.inference.objective import Model
from jaxsurv.inference.posterior import Target
from jaxsurv.inference.priors import check_priors
from jaxsurv.inference.status import Status
from jaxsurv.messages import check_size
from jaxsurv.numerics.batching import Batched
from jaxsurv.numerics.compiling import FAST_COMPILE, RUN_ONCE, jit, round_up
from jaxsurv.numerics.precision import at_top_level, keeps_float64
from jaxsurv.outcome import Surv

CHAINS, DRAWS, WARMUP, TARGET_ACCEPT, MAX_TREE_DEPTH = 4, 1000, 200, 0.9, 10
_STAGE_LENGTH = 100


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Draws:
    """Posterior draws. Arrays have the leading axes chains x draws."""

    #: The model's parameters; NaN unless `status` is `Status.CONVERGED`.
    params: Any
    #: Of the sampler's unconstrained coordinates, up to a constant.
    log_density: Array
    diverging: Array
    leapfrog_steps: Array
    #: One for each chain.
    step_size: Array
    #: Whether the data allowed sampling, as a `Status`. It says nothing about mixing.
    status: Array
    #: The priors that were used, defaults included.
    prior: Any


@keeps_float64
def nuts(
    key: Array,
    model: Any,
    x: Any,
    y: Surv,
    *,
    priors: Mapping[str, Any] | None = None,
    weights: Any = None,
    cluster: Any = None,
    robust: bool | None = None,
    chains: int = CHAINS,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    target_accept: float = TARGET_ACCEPT,
    max_tree_depth: int = MAX_TREE_DEPTH,
    progress: Callable[[int], Any] | None = None,
) -> Draws:
    """Sample a model's posterior with NumPyro's NUTS kernel. Works under `jit` and `vmap`.

    The posterior is first whitened at its mode, so a short warm-up is enough.

    Args:
        key: A JAX random key. The same key gives the same draws.
        model: For example `js.Parametric(js.Weibull)`.
        x: Rows x covariates, without an intercept column, or a `js.Design`.
        y: The outcomes.
        priors: NumPyro distributions by parameter name, such as `"coef"`, `"coef[2]"`,
            `"intercept"`, `"shape"` or `"shape:coef"`. The others get defaults.
        weights: Multiply each row's log-likelihood.
        cluster: A label for each row; rows with the same label may be dependent.
        robust: Whether the likelihood is widened to match the sandwich variance. By default it
            is when there are clusters or weights that are not whole numbers.
        chains: They run on all cores or devices, and share what they learn in warm-up.
        draws: Kept from each chain.
        warmup: Iterations of each chain that tune the sampler and are then discarded.
        target_accept: Raise it towards 1 to take smaller steps and avoid divergences.
        max_tree_depth: A draw takes fewer than 2 ** `max_tree_depth` leapfrog steps.
        progress: Called with the number of iterations just finished; not under `jit` or `vmap`.
    """
    counts = {"chains": chains, "draws": draws, "warmup": warmup, "max_tree_depth": max_tree_depth}
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < (name != "warmup"):
            raise ValueError(f"`{name}` must be a positive whole number, got {count!r}.")
    if isinstance(target_accept, int | float) and not 0 < target_accept < 1:
        raise ValueError(f"`target_accept` must be between 0 and 1, got {target_accept}.")

    check_size((chains, warmup + draws), fewer := "Ask for fewer `chains` or `draws`.")
    model, data = prepare(model, x, y, weights, cluster, robust, _padded_size)
    target, state, whitening = _start(key, model, data, check_priors(priors), chains)
    check_size((chains, warmup + draws, state.q.shape[-1]), fewer)
    plan = _plan(warmup, draws)
    advance = _runner(int(plan.iterations.max()), max_tree_depth)

    def scanned(carry: tuple[Chain, Whitening], stage: Stage) -> Any:
        state, trace = advance(carry[0], target, carry[1], stage, target_accept)
        return tune(state, carry[1], trace, stage), trace

    if at_top_level():
        traces = []
        for stage in map(Stage._make, zip(*plan, strict=True)):
            state, trace = advance.on_host(state, target, whitening, stage, target_accept)
            if stage.tune_step:
                state, whitening = _tune(state, whitening, trace, stage)
            traces.append(trace)
            if progress is not None:
                progress(int(stage.iterations))
        trace = jax.tree.map(lambda *parts: np.stack(parts), *traces)
    else:
        (state, whitening), trace = jax.lax.scan(scanned, (state, whitening), plan)

    def kept(a: Any) -> Any:
        a = a[plan.tune_step.sum() :, :, :_STAGE_LENGTH].swapaxes(0, 1)
        return a.reshape(chains, -1, *a.shape[3:])[:, :draws]

    return _finish(target, whitening, jax.tree.map(kept, trace), state.step_size)


def _padded_size(rows: int) -> int:
    return max(64, round_up(rows, 8))


def _plan(warmup: int, draws: int) -> Stage:
    """Warm-up finds the bulk, learns its shape twice, and then settles the step size."""
    ends = np.round(warmup * np.array([0, 0.1, 0.35, 0.8, 1]))
    stages = math.ceil(draws / _STAGE_LENGTH)
    sampling = np.minimum(_STAGE_LENGTH, draws - _STAGE_LENGTH * np.arange(stages))
    iterations = np.concatenate([np.diff(ends), sampling]).astype(np.int32)
    index = np.arange(len(iterations))
    return Stage._make([iterations, index < 4, np.isin(index, [1, 2]) & (iterations >= 10)])


@functools.cache
def _runner(capacity: int, max_tree_depth: int) -> Batched:
    run = functools.partial(run_chain, capacity=capacity, max_tree_depth=max_tree_depth)
    return Batched(run, in_axes=(0, None, None, None, None), options=FAST_COMPILE)


_tune = jit(options=RUN_ONCE)(tune)


@jit("model", "chains", options=RUN_ONCE)
def _start(
    key: Array, model: Model, data: Data, priors: dict[str, Any], chains: int
) -> tuple[Target, Chain, Whitening]:
    target = Target.of(model, data, priors)
    return target, *start_chains(key, target, chains)


@jit(options=RUN_ONCE)
def _finish(target: Target, whitening: Whitening, trace: Trace, step_size: Array) -> Draws:
    undefined = (target.status == Status.CONVERGED.value) & ~jnp.isfinite(trace.potential).all()
    status = jnp.where(undefined, Status.INVALID_DATA.value, target.status)
    params = jax.vmap(jax.vmap(lambda q: target.params(whitening.position(q))))(trace.q)
    params = jax.tree.map(lambda a: jnp.where(status == Status.CONVERGED.value, a, jnp.nan), params)
    diverging, steps = trace.diverging, trace.leapfrog_steps
    return Draws(params, -trace.potential, diverging, steps, step_size, status, target.prior)

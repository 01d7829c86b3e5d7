"""Training a neural MTLR, epoch by epoch, with early stopping."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxsurv.inference.status import FitError, Status
from jaxsurv.models.mtlr.epochs import Constants, State, run_steps, total_loss
from jaxsurv.models.mtlr.feeding import Batch, Feed, Survey
from jaxsurv.models.mtlr.folds import deal
from jaxsurv.models.mtlr.intervals import Support, baseline, refuse_blurred_cuts
from jaxsurv.models.mtlr.likelihood import Ranges, hazard_effects, to_hazards
from jaxsurv.models.mtlr.model import MTLR
from jaxsurv.models.mtlr.networks import MLP, Wrapped
from jaxsurv.numerics.compiling import RUN_ONCE, jit, pad, round_up
from jaxsurv.numerics.precision import to_host

LEARNING_RATE = 1e-3
#: One object, so that every training with it shares compiled code.
DEFAULT_OPTIMIZER = optax.flatten(optax.adam(LEARNING_RATE))


class History(NamedTuple):
    """Mean negative log-likelihoods by epoch. The training loss is as it was met, with dropout."""

    training: np.ndarray
    validation: np.ndarray | None
    #: The epoch whose weights were kept, counted from 1.
    best: int


def hold_out(batch: Batch, cluster: Any, share: float, seed: int) -> tuple[Batch, Batch | None]:
    """Split off a share of the clusters or rows, with the same spread of outcomes."""
    if not share:
        return batch, None
    turn = (
        deal(batch.x, batch.y, batch.weights, cluster, len(batch.y))
        + np.random.default_rng(seed).random() / share
    )
    held = (np.floor((turn + 1) * share) > np.floor(turn * share)) & (batch.weights > 0)
    if not held.any() or held.all():
        raise ValueError("There are too few rows to hold any out. Use js.Training(validation=0).")
    return batch.take(~held), batch.take(held)


@jit(options=RUN_ONCE)
def _start(ranges: Ranges, weights: Any, live: Any) -> tuple[Any, Any]:
    logits = baseline(ranges, weights, live)
    # Held-out rows may have events where the others have none.
    logits = jnp.maximum(logits, -jnp.log(10 * jnp.sum(weights > 0).astype(logits.dtype)))
    return logits, hazard_effects(to_hazards(logits))


def _begin(
    model: MTLR, survey: Survey, dtype: Any, rng: np.random.Generator
) -> tuple[Any, Constants, Any]:
    """The cuts, the constants, and the parameters that are trained."""
    cuts, weights = model.place_cuts(survey.y, survey.weights), survey.weights
    ranges = Ranges.of(cuts, survey.y)
    support, size = Support.of(ranges, weights, len(cuts)), round_up(len(weights), 1)
    refuse_blurred_cuts(cuts, support.blurred)
    padded = jax.tree.map(lambda a: pad(a, size), ranges), pad(weights.astype(dtype), size, 0)
    fixed = {"cuts": cuts.astype(dtype)}
    if survey.centre is not None:
        fixed |= {"centre": survey.centre.astype(dtype), "scale": survey.scale.astype(dtype)}
    numbers: Any = np.array([model.l2 or 0, model.smoothness, weights.mean()], dtype)
    constants = Constants(fixed, *_start(*padded, support.live), *numbers)
    if isinstance(model.encoder, MLP):
        encoder, width = (
            model.encoder.init(rng, survey.example.shape[1], dtype),
            model.encoder.hidden[-1],
        )
    else:
        wrapped, encoder = Wrapped.of(model.encoder)
        example = jax.tree.map(
            lambda a: a.astype(dtype) if a.dtype.kind == "f" else a, survey.example
        )
        width = jax.eval_shape(wrapped.apply, encoder, example).shape[1]
    head = {"head": np.zeros((len(cuts), width), dtype), "bias": np.zeros(len(cuts), dtype)}
    return cuts, jax.device_put(constants), {**head, "encoder": encoder}


def train(
    model: MTLR,
    feed: Feed,
    validation: Feed | None,
    optimizer: Any,
    dtype: Any,
    report: Callable[[float, float | None], Any],
) -> tuple[Any, History]:
    """The parameters and the history. `report` gets the losses after each epoch."""
    kernel, options, optimizer = model.kernel, model.training, optimizer or DEFAULT_OPTIMIZER
    survey, rng = Survey.of(feed, kernel.standardize), np.random.default_rng(options.seed)
    cuts, constants, trained = _begin(model, survey, dtype, rng)
    state = _first_state(optimizer, trained, options.seed)
    penalised, best = bool(model.l2 or model.smoothness), (math.inf, 0, trained)
    losses: list[float] = []
    checks: list[float] = []
    for epoch in range(1, options.epochs + 1):
        totals = []
        for chunk, rows in feed.chunks(cuts, dtype):
            batches = chunk.batches(rng.permutation(rows), options.batch_size)
            state, total = run_steps(
                kernel, optimizer, penalised, state, constants, chunk, *batches
            )
            totals.append(float(total))  # Waiting here keeps one chunk in memory at a time.
        if not totals:
            raise ValueError(f"The batches ran out in epoch {epoch}. Each pass must start anew.")
        losses.append(sum(totals) / survey.weights.sum())
        if validation is not None:
            chunks = validation.chunks(cuts, dtype)
            parts = [
                (
                    total_loss(kernel, state.trained, constants, *each),
                    np.sum(np.asarray(each[0].weights)),
                )
                for each in chunks
            ]
            checks.append(float(np.divide(*np.sum(np.array(parts, float), axis=0))))
        _check_finite(epoch, losses[-1], *checks[-1:])
        report(losses[-1], checks[-1] if checks else None)
        if not checks or options.patience is None or checks[-1] < best[0]:
            best = checks[-1] if checks else math.inf, epoch, state.trained
        elif epoch >= best[1] + options.patience:
            break
    params = to_host(_params(constants, best[2]))
    _check_finite(best[1], *(np.sum(a, dtype=float) for a in jax.tree.leaves(params)))
    return params, History(np.array(losses), np.array(checks) if checks else None, best[1])


_params = jit(options=RUN_ONCE)(Constants.params)


@jit("optimizer", options=RUN_ONCE)
def _first_state(optimizer: Any, trained: Any, seed: Any) -> State:
    return State(trained, optimizer.init(trained), jax.random.key(seed))


def _check_finite(epoch: int, *values: float) -> None:
    if not np.isfinite(values).all():
        raise FitError(
            f"The loss became NaN or infinite in epoch {epoch}, though the data are finite. Lower "
            "the optimiser's learning rate or clip its gradients, scale large inputs, or look for "
            "a logarithm, root or division in the encoder.",
            Status.NOT_CONVERGED,
        )

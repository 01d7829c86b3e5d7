"""The compiled steps that train a neural MTLR."""

from collections import OrderedDict
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from jaxsurv.models.mtlr.likelihood import Ranges, log_likelihood, to_scores
from jaxsurv.models.mtlr.model import Kernel
from jaxsurv.models.mtlr.problem import penalty_matrix
from jaxsurv.numerics.compiling import FAST_RUN, jit, pad, pad_rows, round_up

_EVALUATION_ROWS = 1024


class Chunk(NamedTuple):
    """Rows on the device. The last has no weight, and fills incomplete batches."""

    x: Any
    ranges: Ranges
    weights: Any

    @classmethod
    def of(cls, x: Any, ranges: Ranges, weights: np.ndarray) -> "Chunk":
        size = round_up(len(weights) + 1, 4)
        return jax.device_put(
            cls(*pad_rows((x, ranges), len(weights), size), pad(weights, size, 0))
        )

    def batches(self, order: np.ndarray, size: int) -> tuple[np.ndarray, int]:
        """Row numbers in batches, with room for all that the chunk could have; and their count."""
        rows = len(self.weights)
        size = min(size, rows)
        room = -(-rows // size) * size
        return pad(order.astype(np.int32), room, rows - 1).reshape(-1, size), -(-len(order) // size)


class Constants(NamedTuple):
    """What training does not change."""

    #: The parameters that are not trained: the cuts, and any centre and scale.
    fixed: dict[str, Any]
    #: The logits without features.
    baseline: Array
    #: Intervals x cuts. The head is trained as log odds ratios of the hazards, which are far less
    #: correlated than the weights are.
    effects: Array
    l2: Array
    smoothness: Array
    mean_weight: Array

    def params(self, trained: dict[str, Any]) -> "OrderedDict[str, Any]":
        bias = to_scores(self.baseline + self.effects @ trained["bias"])
        weights = to_scores(self.effects) @ trained["head"]
        return OrderedDict(bias=bias, weights=weights, **self.fixed, encoder=trained["encoder"])


class State(NamedTuple):
    trained: dict[str, Any]
    optimizer: Any
    key: Array


def _loss(kernel: Kernel, params: Any, chunk: Chunk, rows: Array, key: Any) -> Array:
    x, ranges, weights = jax.tree.map(lambda a: a.at[rows].get(mode="promise_in_bounds"), chunk)
    return -jnp.sum(weights * log_likelihood(kernel.logits(params, x, key), ranges))


@jit("kernel", "optimizer", "penalised", options=FAST_RUN)
def run_steps(
    kernel: Kernel,
    optimizer: Any,
    penalised: bool,
    state: State,
    constants: Constants,
    chunk: Chunk,
    batches: Any,
    count: Any,
) -> tuple[State, Array]:
    """One step for each batch, and the total of their rows' losses."""
    optimizer = optax.with_extra_args_support(optimizer)
    onward, own = jax.random.split(state.key)
    keys = jax.random.split(own, len(batches))

    def step(index: Array, now: tuple[State, Array]) -> tuple[State, Array]:
        state, total = now

        def objective(trained: dict[str, Any]) -> tuple[Array, Array]:
            params = constants.params(trained)
            loss = _loss(kernel, params, chunk, batches[index], keys[index])
            value = loss / (batches.shape[1] * constants.mean_weight)
            if penalised:
                matrix = penalty_matrix(constants.l2, constants.smoothness, len(params["bias"]))
                value += jnp.sum(params["weights"] * (matrix @ params["weights"])) / 2
            return value, loss

        (value, loss), slope = jax.value_and_grad(objective, has_aux=True)(state.trained)
        extras = {"value": value, "grad": slope, "value_fn": lambda trained: objective(trained)[0]}
        updates, memory = optimizer.update(slope, state.optimizer, state.trained, **extras)
        return State(optax.apply_updates(state.trained, updates), memory, onward), total + loss

    return jax.lax.fori_loop(0, count, step, (state, jnp.zeros_like(constants.mean_weight)))


def total_loss(
    kernel: Kernel, trained: Any, constants: Constants, chunk: Chunk, rows: int
) -> Array:
    """Of a chunk's first `rows` rows, without dropout."""
    return _total_loss(
        kernel, trained, constants, chunk, *chunk.batches(np.arange(rows), _EVALUATION_ROWS)
    )


@jit("kernel", options=FAST_RUN)
def _total_loss(
    kernel: Kernel, trained: Any, constants: Constants, chunk: Chunk, batches: Any, count: Any
) -> Array:
    params, zero = constants.params(trained), jnp.zeros_like(constants.mean_weight)
    return jax.lax.fori_loop(
        0, count, lambda i, total: total + _loss(kernel, params, chunk, batches[i], None), zero
    )

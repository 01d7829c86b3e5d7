"""Encoders, which turn a row's inputs into the features of a neural MTLR."""

import inspect
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

_ACTIVATIONS = ("relu", "gelu", "elu", "selu", "silu", "tanh", "sigmoid", "softplus", "leaky_relu")


@dataclass(frozen=True)
class MLP:
    """A small network of dense layers, each followed by an activation and dropout.

    Args:
        hidden: The width of each layer.
        activation: The name of a function in `jax.nn`, or a function.
        dropout: The share of each layer's outputs that is zeroed in training.
    """

    hidden: Sequence[int] = (64, 64)
    activation: str | Callable[[Array], Array] = "relu"
    dropout: float = 0.2

    def __post_init__(self) -> None:
        widths = np.ravel(self.hidden)
        if widths.dtype.kind not in "iu" or not widths.size or widths.min() < 1:
            raise ValueError(f"`hidden` lists one or more positive widths, got {self.hidden!r}.")
        if not (callable(self.activation) or self.activation in _ACTIVATIONS):
            raise ValueError(f"`activation` is a function or one of {_ACTIVATIONS}.")
        if not 0 <= self.dropout < 1:
            raise ValueError(f"`dropout` must be from 0 to below 1, got {self.dropout}.")
        object.__setattr__(self, "hidden", tuple(widths.tolist()))

    def init(self, rng: np.random.Generator, features: int, dtype: Any) -> list[Any]:
        """Each layer's weights and biases."""
        return [
            (rng.normal(0, math.sqrt(1 / max(a, 1)), (a, b)).astype(dtype), np.zeros(b, dtype))
            for a, b in itertools.pairwise([features, *self.hidden])
        ]

    def apply(self, params: Sequence[Any], x: Array, key: Array | None = None) -> Array:
        """Rows x the last layer's width. Dropout needs a `key`."""
        activation = (
            self.activation if callable(self.activation) else getattr(jax.nn, self.activation)
        )
        draws = None
        if key is not None and self.dropout:  # Random bits are dear, so each unit takes 16.
            draws = jax.random.bits(key, (len(x), -(-sum(self.hidden) // 2)), jnp.uint32)
            draws = jnp.concatenate([draws >> 16, draws & 0xFFFF], axis=1)
        for (weights, bias), first in zip(params, np.cumsum([0, *self.hidden]), strict=False):
            x = activation(x @ weights + bias[None])
            if draws is not None:
                kept = draws[:, first : first + len(bias)] >= round(self.dropout * 2**16)
                x = jnp.where(kept, x / (1 - self.dropout), 0)
        return x


@dataclass(frozen=True)
class Wrapped:
    """A user's `(apply, params)`. Leaves that are not floating-point arrays are not trained."""

    function: Callable[..., Any]
    structure: Any
    fixed: "_Same"

    @classmethod
    def of(cls, pair: Any) -> tuple["Wrapped", list[Any]]:
        """The encoder, and the leaves that are trained."""
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and callable(pair[0])):
            raise TypeError(f"`encoder` is a js.MLP() or a pair (apply, params), got {pair!r:.60}.")
        leaves, structure = jax.tree.flatten(pair[1])
        trained = [hasattr(a, "dtype") and jnp.issubdtype(a.dtype, jnp.floating) for a in leaves]
        fixed = tuple(None if own else a for a, own in zip(leaves, trained, strict=True))
        return cls(pair[0], structure, _Same(fixed)), list(itertools.compress(leaves, trained))

    def whole(self, params: Sequence[Any]) -> Any:
        """The parameters in the user's own structure."""
        trained = iter(params)
        return self.structure.unflatten(
            [next(trained) if a is None else a for a in self.fixed.leaves]
        )

    def apply(self, params: Sequence[Any], x: Any, key: Array | None = None) -> Array:
        takes_key = "key" in inspect.signature(self.function).parameters
        features = self.function(self.whole(params), x, **({"key": key} if takes_key else {}))
        rows = len(jax.tree.leaves(x)[0])
        if not (hasattr(features, "shape") and features.shape[:1] == (rows,)):
            raise ValueError(
                f"The encoder must give an array with a row for each of its {rows} inputs, "
                f"not {jax.tree.map(np.shape, features)}."
            )
        return features.reshape(rows, -1)


@dataclass(frozen=True, eq=False)
class _Same:
    """Leaves that are compared by identity, since they may not be hashable."""

    leaves: tuple[Any, ...]

    def __hash__(self) -> int:
        return hash(tuple(map(id, self.leaves)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and [*map(id, self.leaves)] == [*map(id, other.leaves)]

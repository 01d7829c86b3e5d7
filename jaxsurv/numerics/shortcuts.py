"""Skipping work that is seldom needed, also under `vmap`."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.custom_batching import custom_vmap
from jaxtyping import Array

T = TypeVar("T")


@custom_vmap
def _anywhere(condition: Array) -> Array:
    return condition.any()


@_anywhere.def_vmap
def _across_the_batch(size: int, batched: Any, condition: Array) -> tuple[Array, bool]:
    return _anywhere(condition), False


def unless(needed: Array, general: Callable[[], T], shortcut: Callable[[], T]) -> T:
    """`general()`, which is always right; or `shortcut()` if no item of a batch has `needed`.

    `vmap` would make a plain `lax.cond` run both.
    """
    return jax.lax.cond(_anywhere(needed), general, shortcut)

"""Which floating-point type a computation runs in.

Importing jaxsurv changes no JAX setting. Entry points that are called on concrete data open a
float64 scope of their own; inside a caller's transformation they follow the caller.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state
from jaxtyping import Array

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_FEW, _SHORT = 10, 1024

with jax.ensure_compile_time_eval():
    _TOP_LEVEL = get_opaque_trace_state()


def at_top_level() -> bool:
    """Whether no `jit`, `vmap`, `grad` or other transformation is being traced."""
    return bool(get_opaque_trace_state() == _TOP_LEVEL)


def is_traced(*trees: Any) -> bool:
    """Whether any value is a tracer, so that it cannot be looked at."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def as_array(value: Any) -> Any:
    """Leave JAX arrays alone and turn anything else into NumPy, which rounds nothing."""
    if isinstance(value, jax.Array):
        return value
    return jnp.asarray(value) if is_traced(value) else np.asarray(value)


def _floating(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.floating)


def float_type(*trees: Any) -> np.dtype:
    """The widest floating type among the arrays, at least float32; JAX's default if none."""
    arrays = [leaf for leaf in jax.tree.leaves(trees) if _floating(leaf)]
    with jax.numpy_dtype_promotion("standard"):
        return np.promote_types(jnp.result_type(*arrays, float), np.float32)


def cast(tree: T, dtype: Any) -> T:
    """Convert every floating-point array in a pytree, keeping NumPy arrays on the host."""
    return jax.tree.map(lambda a: a.astype(dtype, copy=False) if _floating(a) else a, tree)


def to_host(tree: T) -> T:
    """Fetch the JAX arrays in a pytree as NumPy arrays. Random keys stay as they are."""

    def fetch(leaf: Any) -> Any:
        return np.asarray(leaf) if isinstance(leaf, jax.Array) and not is_key(leaf) else leaf

    return jax.tree.map(fetch, tree)


def is_key(array: Any) -> bool:
    """Whether an array holds typed random keys."""
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


def widest_type() -> np.dtype:
    """Float64, or float32 on a TPU, which has no float64."""
    return np.dtype(np.float32 if jax.default_backend() == "tpu" else np.float64)


def chosen_type(dtype: Any) -> np.dtype:
    """A user's `dtype`, checked; by default the widest."""
    if (dtype := widest_type() if dtype is None else np.dtype(dtype)) not in (
        np.float32,
        np.float64,
    ):
        raise ValueError(f"`dtype` must be float32 or float64, got {dtype}.")
    return dtype


@contextmanager
def precision(dtype: Any) -> Iterator[None]:
    """Make `dtype` JAX's default floating type, in this thread and this block only."""
    with jax.enable_x64(np.dtype(dtype) == np.float64):
        yield


def _asks_for_float64(leaves: list[Any]) -> bool:
    if any(_floating(leaf) and leaf.dtype == np.float64 for leaf in leaves):
        return True
    return not any(isinstance(leaf, jax.Array) or _floating(leaf) for leaf in leaves)


def keeps_float64(function: Callable[P, T]) -> Callable[P, T]:
    """Compute in float64 when called directly on float64 NumPy data or on plain numbers.

    With JAX in its default float32 mode, such a call returns NumPy arrays, because the next JAX
    operation would round a float64 JAX array.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        if jax.enable_x64.value or not at_top_level():
            return function(*args, **kwargs)
        tables = jax.tree.leaves((args, kwargs))
        leaves = [np.asarray(a) if hasattr(a, "to_numpy") else a for a in tables]
        if not _asks_for_float64(leaves):
            return function(*args, **kwargs)
        with precision(widest_type()):
            return to_host(function(*args, **kwargs))

    return wrapper


def draws_in_float64(function: F) -> F:
    """`keeps_float64`, where the first argument is a random key and has no say in the precision."""

    @functools.wraps(function)
    def wrapper(key: Any, *args: Any, **kwargs: Any) -> Any:
        return keeps_float64(functools.partial(function, key))(*args, **kwargs)

    return wrapper  # type: ignore[return-value]


def matmul(a: Any, b: Any) -> Array:
    """`a @ b` in the full precision of its type; accelerators otherwise round float32 inputs."""
    # A CPU never rounds them, and there JAX 0.12 answers "highest" with a loop 8 times slower.
    if jnp.result_type(a, b) == jnp.float64:
        return jnp.matmul(a, b)
    highest = functools.partial(jnp.matmul, precision="highest")
    return jax.lax.platform_dependent(a, b, cpu=jnp.matmul, default=highest)


def inner_products(left: Array, right: Array) -> Array:
    """`left @ right.T`. For a few short rows, a CPU's library call costs more than the sums."""
    if len(right) > _FEW or len(left) > _FEW or right.shape[1] > _SHORT or not len(right):
        return matmul(left, right.T)
    return jax.lax.platform_dependent(
        left,
        right,
        cpu=lambda left, right: jnp.stack([matmul(left, row) for row in right], axis=1),
        default=lambda left, right: matmul(left, right.T),
    )

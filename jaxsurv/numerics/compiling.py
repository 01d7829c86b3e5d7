"""`jax.jit` with a shorter first call, and padding that lets data sets share compiled code."""

import functools
from collections.abc import Callable
from typing import Any, Literal, TypeVar, cast

import jax
import numpy as np

from jaxsurv.numerics.precision import at_top_level
from jaxsurv.numerics.threads import in_parts

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

#: Use AVX-512 where the CPU has it. Other devices ignore the option.
FAST_RUN: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
#: JAX 0.10 still has XLA's older CPU code generator. It compiles the many small steps of an
#: optimiser or a sampler in half the time, but some wide loops run slower with it.
FAST_COMPILE = FAST_RUN | (
    {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
)
#: For work that is a negligible share of a run, but for compiling it.
RUN_ONCE = FAST_COMPILE | {"xla_backend_optimization_level": 0}
#: For a program that has a core to itself: its small steps are not handed to other threads.
ONE_CORE = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
_ALIGNMENT = 64


def jit(*static: str, options: dict[str, Any] = FAST_COMPILE) -> Callable[[F], F]:
    """Compile a function whose named arguments are static."""

    def decorate(function: F) -> F:
        # Only the outermost `jit` of a program may set compiler options.
        inner = jax.jit(function, static_argnames=static)
        outer = jax.jit(function, static_argnames=static, compiler_options=options)

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return (outer if at_top_level() else inner)(*args, **kwargs)

        return cast(F, wrapper)

    return decorate


def round_up(size: int, sizes_per_doubling: int) -> int:
    """The next of a few fixed sizes, at most `1 / sizes_per_doubling` larger."""
    step = max(1, 2 ** (max(size - 1, 1).bit_length() - 1) // sizes_per_doubling)
    return -(-size // step) * step


def pad(array: Any, size: int, fill: Any = None, order: Literal["C", "F"] = "C") -> np.ndarray:
    """Lengthen the first axis with `fill`, or with copies of the first row.

    The copy is aligned so that JAX's CPU backend reads it in place, which is several times
    faster than the copy that JAX makes of other NumPy arrays.
    """
    array = np.asarray(array)
    shape = (size, *array.shape[1:])
    length = int(np.prod(shape)) * array.itemsize
    raw = np.empty(length + _ALIGNMENT, np.uint8)
    skip = -raw.ctypes.data % _ALIGNMENT
    padded = raw[skip : skip + length].view(array.dtype).reshape(shape, order=order)
    in_parts(lambda part: np.copyto(padded[part], array[part]), len(array), array[:1].size)
    padded[len(array) :] = array[:1] if fill is None else fill
    return padded


def pad_rows(tree: T, rows: int, size: int) -> T:
    """Pad every array in a pytree that has `rows` rows."""
    return jax.tree.map(lambda a: pad(a, size) if np.shape(a)[:1] == (rows,) else a, tree)

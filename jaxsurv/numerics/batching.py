"""`vmap` in bounded memory, on every core or device."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import subjaxprs

from jaxsurv.numerics.compiling import FAST_RUN
from jaxsurv.numerics.precision import at_top_level, is_key, keeps_float64, to_host
from jaxsurv.numerics.threads import cores, in_threads

_LARGEST_INTERMEDIATE = 2**26  # Elements, summed over the items that an accelerator runs at once.
_CHUNK_BYTES = 2**26  # Input that one call of the compiled function takes.


def on_cpu() -> bool:
    """Whether JAX computes on the CPU by default."""
    return jax.default_backend() == "cpu"


def _largest_value(jaxpr: Any) -> int:
    own = (math.prod(getattr(v.aval, "shape", ())) for eqn in jaxpr.eqns for v in eqn.outvars)
    return max(1, max(own, default=1), *map(_largest_value, subjaxprs(jaxpr)))


def _empty(like: Any, items: int) -> np.ndarray:
    return np.empty((items, *like.shape[1:]), like.dtype)


class Batched:
    """A function mapped over the first axis of its arguments; see `batched`."""

    def __init__(
        self,
        function: Callable[..., Any],
        in_axes: int | Sequence[int | None] = 0,
        batch_size: int | None = None,
        options: dict[str, Any] = FAST_RUN,
    ) -> None:
        if not {*([in_axes] if isinstance(in_axes, int) else in_axes)} <= {0, None}:
            raise ValueError(f"`in_axes` takes 0 or None for each argument, got {in_axes}.")
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"`batch_size` must be at least 1, got {batch_size}.")
        self._function, self._in_axes, self._batch_size = function, in_axes, batch_size
        self._options = options
        self._compiled: dict[Any, Any] = {}

    @keeps_float64
    def __call__(self, *args: Any) -> Any:
        if not at_top_level():
            return self._map(*self._split(args))
        return jax.device_put(self.on_host(*args))

    def on_host(self, *args: Any) -> Any:
        """Map over concrete arguments, a chunk at a time, and return NumPy arrays."""
        mapped, shared = self._split(args)
        leaves = jax.tree.leaves(mapped)
        items, devices = len(leaves[0]), jax.local_devices()
        if items == 0:
            return to_host(self._map(mapped, shared))
        if on_cpu():
            mapped = to_host(mapped)  # Slicing a JAX array would compile a program.
        # A thread drives each device, or each core of a single one. `shard_map` would compile
        # once for all devices, but crashes the compiler of JAX 0.11 on a fit.
        lanes: list[Any] = devices if len(devices) > 1 else [None] * (cores() if on_cpu() else 1)
        rounds = math.ceil(max(1, sum(a.nbytes for a in leaves)) / (_CHUNK_BYTES * len(lanes)))
        size = math.ceil(items / (len(lanes) * rounds))
        starts = [min(start, items - size) for start in range(0, items, size)]

        def arguments(start: int, device: Any) -> tuple[Any, Any]:
            chunk = jax.tree.map(lambda a: a[start : start + size], mapped)
            return (chunk, shared) if device is None else jax.device_put((chunk, shared), device)

        if len(starts) == 1:
            return to_host(self._compile(mapped, shared)(mapped, shared))
        used = dict.fromkeys(lanes[: len(starts)])
        programs = {device: self._compile(*arguments(0, device), device) for device in used}
        results = programs[lanes[0]].out_info
        if any(map(is_key, jax.tree.leaves(results))):  # NumPy cannot gather random keys.
            return to_host(self._compile(mapped, shared)(mapped, shared))
        x64, outputs = jax.enable_x64.value, jax.tree.map(lambda a: _empty(a, items), results)

        def run(start: int, device: Any) -> None:
            with jax.enable_x64(x64):  # Threads do not inherit the scope.
                parts = programs[device](*arguments(start, device))
            for output, part in zip(*map(jax.tree.leaves, (outputs, parts)), strict=True):
                output[start : start + size] = part

        in_threads(len(lanes), run, starts, itertools.cycle(lanes))
        return outputs

    def _split(self, args: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        axes = [0] * len(args) if isinstance(self._in_axes, int) else self._in_axes
        if len(axes) != len(args):
            raise ValueError(f"`in_axes` has {len(axes)} entries for {len(args)} arguments.")
        mapped = [None if axis is None else a for a, axis in zip(args, axes, strict=True)]
        shared = [a if axis is None else None for a, axis in zip(args, axes, strict=True)]
        lengths = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(mapped)}
        if len(lengths) != 1 or () in lengths:
            raise ValueError(
                "Every mapped array needs a first axis of the same length, got shapes "
                f"{[np.shape(leaf) for leaf in jax.tree.leaves(mapped)]}. "
                "Mark an argument that all items share with None in `in_axes`."
            )
        return mapped, shared

    def _map(self, mapped: list[Any], shared: list[Any]) -> Any:
        def one(item: list[Any]) -> Any:
            pairs = zip(item, shared, strict=True)
            return self._function(*(common if own is None else own for own, common in pairs))

        width = self._batch_size
        if width is None and not on_cpu():
            item = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), mapped)
            width = _LARGEST_INTERMEDIATE // _largest_value(jax.make_jaxpr(one)(item).jaxpr)
        # A core is fastest on one item at a time, which stays in its cache.
        return jax.lax.map(one, mapped, batch_size=width if width and width > 1 else None)

    def _compile(self, mapped: list[Any], shared: list[Any], device: Any = None) -> Any:
        leaves, structure = jax.tree.flatten((mapped, shared))
        key = (structure, *map(jax.typeof, leaves), device, jax.enable_x64.value)
        if key not in self._compiled:
            jitted = jax.jit(self._map, compiler_options=self._options)
            self._compiled[key] = jitted.lower(mapped, shared).compile()
        return self._compiled[key]


def batched(
    function: Callable[..., Any],
    in_axes: int | Sequence[int | None] = 0,
    batch_size: int | None = None,
) -> Callable[..., Any]:
    """Map a pure function over the first axis of its arguments, like `jax.vmap`.

    Working memory does not grow with the number of items. A CPU runs one item at a time on each
    core, an accelerator runs wide batches, and several devices share the items. Inside another
    transformation the map stays on the caller's device.

    Args:
        function: Takes one item of each argument. Keep the returned function to reuse its
            compiled code.
        in_axes: 0 or None for each argument; None gives every item the whole argument.
        batch_size: How many items are vectorised together, instead of the automatic choice.

    Example:
        >>> fits = js.batched(lambda x, y: js.maximize(model, x, y))(xs, ys)
    """
    return Batched(function, in_axes, batch_size)

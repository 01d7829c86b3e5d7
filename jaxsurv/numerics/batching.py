"""`vmap` in bounded memory, on every core or device."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import subjaxprs
from jax.sharding import Mesh

from jaxsurv.numerics.compiling import FAST_COMPILE, FAST_RUN, ONE_CORE
from jaxsurv.numerics.devices import (
    DIFFERENT_DATA,
    SPLIT,
    WHOLE,
    check_same_on_hosts,
    device_mesh,
    gathered,
    place,
    split_among,
)
from jaxsurv.numerics.precision import at_top_level, is_key, keeps_float64, to_host
from jaxsurv.numerics.threads import cores, in_threads

_LARGEST_INTERMEDIATE = 2**26  # Elements, summed over the items that an accelerator runs at once.
_CHUNK_BYTES = 2**26  # Input that one call of the compiled function takes.


def on_cpu() -> bool:
    """Whether JAX computes on the CPU by default."""
    return jax.default_backend() == "cpu"


def lanes() -> int:
    """How many parts of a batch run side by side: one on each device, or core of a lone CPU."""
    devices = device_mesh().size
    return cores() if devices == 1 and on_cpu() else devices


def _chunk_bytes() -> int:
    return _CHUNK_BYTES // 8 if on_cpu() else _CHUNK_BYTES


def _largest_value(jaxpr: Any) -> int:
    own = (math.prod(getattr(v.aval, "shape", ())) for eqn in jaxpr.eqns for v in eqn.outvars)
    return max(1, max(own, default=1), *map(_largest_value, subjaxprs(jaxpr)))


def widest_batch(function: Callable[..., Any], *item: Any) -> int:
    """How many items an accelerator should run at once."""
    return max(1, _LARGEST_INTERMEDIATE // _largest_value(jax.make_jaxpr(function)(*item).jaxpr))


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
        self._options = options | ONE_CORE
        self._compiled: dict[Any, Any] = {}

    @keeps_float64
    def __call__(self, *args: Any) -> Any:
        if not at_top_level():
            return self._map(*self._split(args))
        return jax.device_put(self.on_host(*args))

    def on_host(self, *args: Any) -> Any:
        """Map over concrete arguments, a chunk at a time, and return NumPy arrays."""
        mapped, shared = self._split(args)
        leaves, mesh = jax.tree.leaves(mapped), device_mesh()
        items, sharded = len(leaves[0]), mesh.size > 1
        if items == 0:
            return to_host(self._map(mapped, shared))
        if on_cpu() or sharded:
            mapped = to_host(mapped)  # Slicing a JAX array would compile a program.
        count = lanes()
        rounds = math.ceil(max(1, sum(a.nbytes for a in leaves)) / (_chunk_bytes() * count))
        size = math.ceil(items / (count * rounds))
        if sharded and items > 1:
            return self._on_mesh(mapped, shared, mesh, items, size * count)
        starts = [min(start, items - size) for start in range(0, items, size)]

        def chunk(start: int) -> Any:
            return jax.tree.map(lambda a: a[start : start + size], mapped)

        if len(starts) == 1:
            return to_host(self._compile(mapped, shared)(mapped, shared))
        program = self._compile(chunk(0), shared)
        if any(map(is_key, jax.tree.leaves(program.out_info))):  # NumPy cannot gather random keys.
            return to_host(self._compile(mapped, shared)(mapped, shared))
        x64 = jax.enable_x64.value
        outputs = jax.tree.map(lambda a: _empty(a, items), program.out_info)

        def run(start: int) -> None:
            with jax.enable_x64(x64):  # Threads do not inherit the scope.
                parts = program(chunk(start), shared)
            for output, part in zip(*map(jax.tree.leaves, (outputs, parts)), strict=True):
                output[start : start + size] = part

        in_threads(count, run, starts)
        return outputs

    def _on_mesh(self, mapped: Any, shared: Any, mesh: Mesh, items: int, size: int) -> Any:
        """Every device takes an equal part of each chunk, which the last item fills up."""
        check_same_on_hosts((mapped, shared), DIFFERENT_DATA)
        shared, parts = place(to_host(shared), mesh, WHOLE), []
        for start in range(0, items, size):
            chosen = np.minimum(np.arange(start, start + size), items - 1)
            chunk = place(jax.tree.map(operator.itemgetter(chosen), mapped), mesh, SPLIT)
            found, _ = self._compile(chunk, shared, mesh)(chunk, shared)
            parts.append(to_host(gathered(found, mesh)))
        return jax.tree.map(lambda *a: (jnp if is_key(a[0]) else np).concatenate(a)[:items], *parts)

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
            width = widest_batch(one, item)
        # A core is fastest on one item at a time, which stays in its cache.
        return jax.lax.map(one, mapped, batch_size=width if width and width > 1 else None)

    def _compile(self, mapped: list[Any], shared: list[Any], mesh: Mesh | None = None) -> Any:
        leaves, structure = jax.tree.flatten((mapped, shared))
        key = (structure, *map(jax.typeof, leaves), mesh, jax.enable_x64.value)
        if key not in self._compiled:
            function = self._map if mesh is None else split_among(self._map, mesh)
            jitted = jax.jit(function, compiler_options=self._options)
            self._compiled[key] = jitted.lower(mapped, shared).compile()
        return self._compiled[key]


def batched(
    function: Callable[..., Any],
    in_axes: int | Sequence[int | None] = 0,
    batch_size: int | None = None,
) -> Callable[..., Any]:
    """Map a pure function over the first axis of its arguments, like `jax.vmap`.

    Working memory does not grow with the number of items. A CPU runs one item at a time on each
    core, an accelerator runs wide batches, and `jax.shard_map` shares the items among several
    devices; see `across_hosts` too. Inside another transformation
    the map stays on the caller's device.

    Args:
        function: Takes one item of each argument. Keep the returned function to reuse its
            compiled code.
        in_axes: 0 or None for each argument; None gives every item the whole argument.
        batch_size: How many items are vectorised together, instead of the automatic choice.

    Example:
        >>> fits = js.batched(lambda x, y: js.maximize(model, x, y))(xs, ys)
    """
    return Batched(function, in_axes, batch_size, FAST_COMPILE)

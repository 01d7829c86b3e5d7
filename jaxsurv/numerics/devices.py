"""Which devices share a job, and how its arrays are laid out on them."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsurv.numerics.precision import is_key

T = TypeVar("T")

AXIS = "jaxsurv"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()
DIFFERENT_DATA = (
    "The processes were given different data or keys. Inside js.across_hosts(), each must make the "
    "same calls with the same arguments."
)
_ACROSS_HOSTS = ContextVar("across_hosts", default=False)
#: A fit needs about this many times the memory of its data.
_HEADROOM = 4


@contextmanager
def across_hosts() -> Iterator[None]:
    """Share chains, draws, `batched` items and sharded rows among the devices of all hosts.

    After `jax.distributed.initialize`, every process must make the same calls inside this block,
    on the same data, and each gets the whole result. Outside it a process uses its own devices.
    """
    token = _ACROSS_HOSTS.set(True)
    try:
        yield
    finally:
        _ACROSS_HOSTS.reset(token)


def device_mesh() -> Mesh:
    """The devices to use, along one axis."""
    return Mesh(np.array(jax.devices() if _ACROSS_HOSTS.get() else jax.local_devices()), (AXIS,))


def from_every_host(value: np.ndarray) -> np.ndarray:
    """Each process's value, along a new first axis."""
    if not device_mesh().is_multi_process:
        return value[None]
    from jax.experimental.multihost_utils import process_allgather

    return process_allgather(value)


def check_same_on_hosts(tree: Any, problem: str) -> None:
    """Refuse to mix the work of processes that were given different things."""
    if not device_mesh().is_multi_process:
        return
    leaves = jax.tree.leaves(tree)
    leaves = [
        jax.random.key_data(a) if isinstance(a, jax.Array) and is_key(a) else a for a in leaves
    ]
    # NumPyro lists a distribution's arrays in an order that differs between processes.
    parts = sorted(hashlib.sha256(np.ascontiguousarray(a).data).digest() for a in leaves)
    digests = from_every_host(np.frombuffer(hashlib.sha256(b"".join(parts)).digest(), np.uint8))
    if (digests != digests[0]).any():
        raise ValueError(problem)


def place(tree: T, mesh: Mesh, spec: PartitionSpec) -> T:
    """Give each device its part of every array."""
    sharding = NamedSharding(mesh, spec)
    if not mesh.is_multi_process:
        return jax.device_put(tree, sharding)

    def parts(array: Any) -> jax.Array:
        array = array if isinstance(array, jax.Array) else np.asarray(array)
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    return jax.tree.map(parts, tree)


def place_rows(tree: T, mesh: Mesh, rows: int) -> T:
    """Split the arrays that have this many rows, and give every device the others."""
    check_same_on_hosts(tree, DIFFERENT_DATA)
    split = (rows,) if rows % mesh.size == 0 else None
    return jax.tree.map(
        lambda a: place(a, mesh, SPLIT if np.shape(a)[:1] == split else WHOLE), tree
    )


def split_among(function: Callable[[Any, Any], T], mesh: Mesh) -> Callable[..., tuple[T, Any]]:
    """Run `function(mapped, shared)` on each device's part of `mapped`, and join the results.

    They are the first of a pair; the second is of no use.
    """

    # The partitioner of JAX 0.11 crashes on an input that turns out to be unused. So a value of
    # each is returned, empty ones are left out, and the `jit` keeps constants from being inputs.
    def sharded(mapped: Any, shared: Any) -> tuple[T, Any]:
        def restored(a: Any, like: Any, parts: int) -> Any:
            shape = like.shape and (like.shape[0] // parts, *like.shape[1:])
            return a if like.size else jnp.zeros(shape, like.dtype)

        @jax.jit
        def part(own: Any, common: Any) -> Any:
            used = [a.ravel()[:1] for a in jax.tree.leaves((own, common))]
            own = jax.tree.map(lambda like, a: restored(a, like, mesh.size), mapped, own)
            common = jax.tree.map(lambda like, a: restored(a, like, 1), shared, common)
            return function(own, common), used

        given = jax.tree.map(lambda a: a if a.size else None, (mapped, shared))
        specs: Any = {"in_specs": (SPLIT, WHOLE), "out_specs": SPLIT}
        found = jax.shard_map(part, mesh=mesh, check_vma=False, **specs)(*given)
        return jax.lax.with_sharding_constraint(found, NamedSharding(mesh, SPLIT))

    return sharded


def gathered(tree: T, mesh: Mesh) -> T:
    """Give every process the whole of each array."""
    if not mesh.is_multi_process:
        return tree

    # One at a time: on CPU hosts, JAX 0.12 can deadlock with several exchanges in one program.
    def gather(array: jax.Array) -> Any:
        if not array.size:
            return np.zeros(array.shape, array.dtype)
        return jax.device_put(array, NamedSharding(mesh, WHOLE)).block_until_ready()

    return jax.tree.map(gather, tree)


def exceeds_a_device(tree: Any) -> bool:
    """Whether there are several devices, and a fit to these data would fill one."""
    if jax.local_device_count() == 1:
        return False
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", np.inf)
    return _HEADROOM * sum(getattr(a, "nbytes", 0) for a in jax.tree.leaves(tree)) > limit


def row_shards() -> int:
    """Into how many parts the rows of the fit that is being traced are split."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.shape[AXIS] if AXIS in mesh.auto_axes else 1


def whole(tree: T) -> T:
    """In a fit with sharded rows, ask that every device has all of these arrays."""
    return tree if row_shards() == 1 else jax.lax.with_sharding_constraint(tree, WHOLE)

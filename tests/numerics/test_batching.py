import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxsurv as js
from jaxsurv.numerics import batching
from jaxsurv.numerics.threads import in_threads
from tests.support import ROOT


def work(a, b):
    return {"sum": jnp.sum(a["x"] * b), "row": jnp.sin(a["x"])}


@pytest.mark.parametrize("items", [0, 1, 7, 64])
@pytest.mark.parametrize("batch_size", [None, 3])
def test_it_equals_vmap(items, batch_size):
    a, b = {"x": jnp.arange(items * 3.0).reshape(items, 3)}, jnp.array([1.0, 2, 3])
    wanted = jax.vmap(work, in_axes=(0, None))(a, b)
    mapped = js.batched(work, in_axes=(0, None), batch_size=batch_size)
    for got in (mapped(a, b), jax.jit(mapped)(a, b)):
        jax.tree.map(lambda g, w: assert_allclose(g, w, rtol=1e-6), got, wanted)


def test_chunks_keep_their_order_and_float64(monkeypatch):
    monkeypatch.setattr(batching, "_CHUNK_BYTES", 64)
    values = 1 + np.arange(101) * 1e-12
    assert_array_equal(js.batched(lambda v: 2 * v)(values), 2 * values)


def test_the_accelerator_branch_gives_the_same_values(monkeypatch):
    monkeypatch.setattr(batching, "on_cpu", lambda: False)
    monkeypatch.setattr(batching, "_LARGEST_INTERMEDIATE", 40)
    values = np.arange(33.0).reshape(11, 3)
    assert_allclose(js.batched(lambda v: jnp.outer(v, v).sum())(values), values.sum(1) ** 2)


def test_keys_go_in_and_out():
    keys = jax.random.split(jax.random.key(0), 5)
    assert_array_equal(js.batched(jax.random.uniform)(keys), jax.vmap(jax.random.uniform)(keys))
    assert (js.batched(jax.random.split)(keys) == jax.vmap(jax.random.split)(keys)).all()


def test_it_compiles_once_and_differentiates(compilations):
    square, values = js.batched(lambda v: v**2), np.arange(6, dtype=np.float32)
    square(values)
    count = len(compilations)
    square(values + 1)
    assert len(compilations) == count
    assert_allclose(jax.grad(lambda v: square(v).sum())(values), 2 * values)


def test_working_memory_does_not_grow_with_the_items():
    def temporary_bytes(items):
        mapped = jax.jit(js.batched(lambda v: jnp.sort(v * jnp.arange(1e4))[7]))
        return mapped.lower(jnp.ones(items)).compile().memory_analysis().temp_size_in_bytes

    assert temporary_bytes(10_000) < 2 * temporary_bytes(10)


def test_it_can_be_called_from_a_mapped_function():
    inner = js.batched(lambda v: v + 1)
    assert_array_equal(js.batched(inner)(np.zeros((4, 4))), np.ones((4, 4)))


def test_several_devices_share_the_items_or_the_rows_of_one_fit():
    code = """
import sys, jax, numpy as np, jaxsurv as js
from tests.support import WEIBULL, simulate
assert jax.local_device_count() == 3
xs, times, events = map(np.array, zip(*[simulate(seed, 80) for seed in range(7)]))
fits = js.batched(lambda x, y: js.maximize(WEIBULL, x, y))(xs, js.Surv(times, events))
for i in (0, 3, 6):
    one = js.maximize(WEIBULL, xs[i], js.Surv(times[i], events[i]))
    np.testing.assert_allclose(fits.params["coef"][i], one.params["coef"], rtol=1e-10)
assert js.batched(lambda v: v + 1)(np.zeros(2)).tolist() == [1, 1]

from jaxsurv.inference.maximize import _maximize
x, time, event = simulate(rows=400_000, columns=20)
module = sys.modules["jaxsurv.inference.maximize"]
module._maximize = jax.jit(_maximize, static_argnums=(0, 2, 3)).lower
x, y = x.astype("f4"), js.Surv(time.astype("f4"), event)
memory = js.maximize(WEIBULL, x, y, shard_rows=True).compile().memory_analysis()
assert memory.argument_size_in_bytes + memory.temp_size_in_bytes < 0.6 * x.size * 4
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr


def test_mismatched_arguments_are_explained():
    with pytest.raises(ValueError, match="same length"):
        js.batched(jnp.add)(np.ones(3), np.ones(4))
    with pytest.raises(ValueError, match="0 or None"):
        js.batched(jnp.add, in_axes=1)


def test_work_in_threads_can_itself_use_threads():
    assert in_threads(2, lambda n: sum(in_threads(2, abs, range(n))), range(5)) == [0, 0, 1, 3, 6]

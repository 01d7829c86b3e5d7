"""Sorting and running sums, against the plain ways to get them."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxsurv.numerics.segments import running_sum
from jaxsurv.numerics.sorting import order_within


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("labels", [None, 3, 1000, 2**31])
def test_order_within_sorts_values_that_differ_in_any_bit(seed, labels):
    rng = np.random.default_rng(seed)
    size = rng.choice([1, 7, 5000])
    values = rng.choice([-1e300, -2.0, 0.0, 1e-300, 3.0], size) * (
        1 + rng.integers(4, size=size) * 2e-16
    )
    values = np.where(rng.random(size) < 0.3, rng.normal(size=size), values)
    groups = None if labels is None else rng.integers(-labels, labels, size).astype(np.int32)
    keys = [values] if groups is None else [values, groups]
    order = order_within(values, groups, rng.random(size) < 0.5)
    assert_array_equal(np.sort(order), np.arange(size))
    assert_array_equal(np.take(keys, order, axis=1), np.take(keys, np.lexsort(keys), axis=1))


@pytest.mark.parametrize("runs", [2, 40, 3000])
@pytest.mark.parametrize("reverse", [False, True])
def test_running_sums_of_long_and_short_runs_together(runs, reverse):
    rng, step = np.random.default_rng(runs), -1 if reverse else 1
    labels = np.sort(rng.integers(runs, size=20_000) * (rng.random(20_000) < 0.5))
    values = rng.normal(size=(20_000, 2))
    wanted = pd.DataFrame(values[::step]).groupby(labels[::step]).cumsum()[::step]
    assert_allclose(running_sum(values, labels, reverse), wanted, atol=1e-10)


@pytest.mark.parametrize("shape", [(101,), (101, 3), (101, 41)])
@pytest.mark.parametrize("reverse", [False, True])
def test_running_sums_restart_with_each_label(shape, reverse, x64):
    rng, step = np.random.default_rng(0), -1 if reverse else 1
    values, labels = rng.normal(size=shape), np.sort(rng.integers(30, size=101))
    wanted = pd.DataFrame(values[::step]).groupby(labels[::step]).cumsum()[::step]
    for function in (running_sum, jax.jit(running_sum, static_argnums=2)):
        assert_allclose(function(values, labels, reverse).reshape(101, -1), wanted, atol=1e-14)

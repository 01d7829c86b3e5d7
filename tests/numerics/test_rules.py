import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxsurv.numerics.blocks import Blocks
from jaxsurv.numerics.quadrature import chebyshev_rule
from jaxsurv.numerics.roots import increasing_root
from jaxsurv.numerics.special import log1mexp, weighted_median

pytestmark = pytest.mark.usefixtures("x64")


def test_chebyshev_rules_sum_polynomials_exactly():
    rng = np.random.default_rng(0)
    values, weights = rng.uniform(-1, 1, 200), rng.random((2, 200))
    points, rules = chebyshev_rule(jnp.asarray(values), jnp.asarray(weights), 16)
    assert_allclose(rules[0] @ points**15, weights @ values**15, rtol=1e-11)
    assert_allclose(rules[2] @ points**11, weights @ values**11, rtol=1e-11)
    assert not np.allclose(rules[2] @ points**15, weights @ values**15, rtol=1e-6)


def test_roots_are_found_far_away_and_differentiate():
    def root(target):
        return increasing_root(lambda x: jnp.arctan(x - target), jnp.zeros(3))

    target = jnp.array([-300.0, 0.5, 40])
    assert_allclose(root(target), target, rtol=1e-12)
    assert_allclose(jax.jacobian(root)(target), np.eye(3), atol=1e-12)
    assert increasing_root(lambda x: jnp.tanh(x) - 2, jnp.zeros(())) == np.inf


def test_log1mexp_at_both_ends():
    assert_allclose(log1mexp(jnp.array([1e-300, 700])), [np.log(1e-300), -np.exp(-700)], rtol=1e-14)


@pytest.mark.parametrize("seed", range(5))
def test_the_weighted_median_is_that_of_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    values, counts = rng.normal(size=9), rng.integers(0, 4, 9)
    got = weighted_median(jnp.asarray(values), jnp.asarray(counts, float))
    assert_allclose(got, np.median(np.repeat(values, counts)))


def test_blocks_count_every_row_once():
    values = jnp.arange(103.0)
    total = Blocks(103, 10, 11).sum(lambda take, w: take(values) @ w, jnp.ones(103))
    assert total == values.sum()

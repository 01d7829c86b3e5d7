import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import jaxsurv as js
from tests.support import WEIBULL, table

KEY, ROWS = jax.random.key(3), 20_000
X = np.random.default_rng(0).normal(size=ROWS)
LAW = js.Weibull(1.5, 2 * np.exp(0.5 * X))


def is_uniform(values):
    return stats.kstest(values, "uniform").pvalue > 0.001


def test_lifetimes_follow_the_law_given_survival_to_entry():
    own = stats.weibull_min(1.5, scale=LAW.scale)
    assert is_uniform(own.sf(js.simulate(KEY, LAW).time))
    y = js.simulate(KEY, LAW, entry=js.Exponential(0.5))
    assert is_uniform(own.sf(y.time) / own.sf(y.entry)) and is_uniform(np.exp(-y.entry / 2))


def test_the_censoring_rate_is_that_of_the_integral():
    rate = js.censoring_rate(js.Weibull(1.5, 2), 0.4, end=3)
    seen = integrate.quad(
        lambda t: stats.weibull_min.pdf(t, 1.5, scale=2) * np.exp(-rate * t), 0, 3
    )
    assert_allclose(seen[0], 0.6, atol=1e-5)
    rates = np.exp(X[:50])
    rate = js.censoring_rate(js.Exponential(rates), 0.25)
    assert_allclose(np.mean(rate / (rate + rates)), 0.25, atol=0.002)
    assert js.censoring_rate(js.Weibull(1.5, 2), 0) == 0


@pytest.mark.parametrize(
    "watch", [{"end": 4}, {"entry": np.abs(X), "end": 6, "inspections": np.arange(0.5, 8, 0.75)}]
)
def test_the_target_fraction_is_censored_and_a_fit_recovers_the_truth(watch):
    y = js.simulate(KEY, LAW, censoring=0.45, **watch)
    assert_allclose(1 - y.event.mean(), 0.45, atol=0.011)  # Three standard errors.
    assert np.all(y.upper[y.event] <= watch["end"]) and y.has_intervals == ("entry" in watch)
    fit = js.maximize(WEIBULL, X[:, None], y)
    for name, true in {"intercept": np.log(2), "coef": 0.5, "shape:intercept": np.log(1.5)}.items():
        assert abs(fit.params[name] - true) < 3.5 * fit.std_error[name]


def test_a_hazard_with_an_effect_that_starts_late_is_inverted_exactly():
    def hazard(t, x):
        return 0.2 * t * jnp.exp(x * (t > 2))

    def total(t, x):
        return 0.1 * np.minimum(t, 2) ** 2 + 0.1 * np.exp(x) * (np.maximum(t, 2) ** 2 - 4)

    law, unit = js.Hazard(hazard, X[:500], breaks=[2]), js.simulate(KEY, js.Exponential(1.0), 500)
    assert_allclose(total(js.simulate(KEY, law).time, X[:500]), unit.time, rtol=1e-9)
    times = np.array([0, 1, 2, 3.5])
    assert_allclose(law[:3, None].cumulative_hazard(times), total(times, X[:3, None]), rtol=1e-9)
    with pytest.raises(TypeError, match="Pass them as arguments"):
        js.Hazard(lambda t: hazard(t, X))[:3]


def test_a_fitted_step_curve_gives_its_own_times_and_needs_an_end():
    lung = table("lung")
    law = js.fit("Surv(time, event) ~ age", lung, js.Cox()).predict(lung[:1]).distr
    y = js.simulate(KEY, law, ROWS, end=1000)
    assert set(y.time[y.event]) <= set(lung.time[lung.event == 1])
    assert_allclose(np.mean(y.time > 365), law.survival(365), atol=0.011)
    with pytest.raises(ValueError, match=r"never happens in rows .* `end`"):
        js.simulate(KEY, law, ROWS)


def test_the_hazard_follows_the_markers_true_path():
    level, slope = X[:4000], 0.3 + 0.1 * X[4000:8000]
    options = {"association": 0.7, "noise": 0.5, "end": 6}
    cohort = js.simulate_visits(
        KEY, js.Exponential(0.1), lambda t: level + slope * t, [0, 1, 3], **options
    )
    first = cohort.y[::3]
    # With a straight path each subject has a Gompertz law.
    law = js.Gompertz(0.7 * slope, 0.1 * np.exp(0.7 * level))
    assert is_uniform((law.risk(first.time) / law.risk(6))[first.event])
    assert_allclose(cohort.path, level[cohort.id] + slope[cohort.id] * cohort.time)
    assert np.array_equal(np.isnan(cohort.marker), cohort.time >= cohort.y.time)
    assert_allclose(np.nanstd(cohort.marker - cohort.path), 0.5, rtol=0.03)
    gone = np.flatnonzero(np.isnan(cohort.marker))
    assert np.array_equal(cohort.latest[gone], cohort.latest[gone - 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"censoring": 30}, "from 0 to below 1"),
        ({"censoring": 0.01, "end": 4}, r"1\d\.\d% of rows are censored without"),
        ({"entry": 5.0, "end": 5}, "entry \\+ 5"),
        ({"rows": 7}, "one for each row"),
    ],
)
def test_an_impossible_design_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        js.simulate(KEY, LAW, **options)

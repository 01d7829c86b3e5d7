import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxsurv as js
from jaxsurv.simulation import replicates
from tests.support import WEIBULL
from tests.trials import GRID, run

pytestmark = pytest.mark.filterwarnings("ignore:Some analyses")


@pytest.fixture(scope="module")
def large():
    with pytest.warns(js.JaxsurvWarning, match=r"\d+ INFINITE in z"):
        return run(replicates=20_000)


def test_the_summary_has_the_known_values_of_a_t_statistic():
    def t_test(key, scenario):
        x = 1 + jax.random.normal(key, 5)
        return js.finding(x.mean() + 0.1, 1, std_error=x.std(ddof=1) / 5**0.5, level=0.9)

    study, z = run([{"copy": 0.5 + k} for k in range(200)], 500, t_test), stats.norm.ppf(0.95)
    covered = np.diff(stats.nct.cdf([-z, z], 4, 0.1 * 5**0.5))[0]
    power = 1 - np.diff(stats.nct.cdf([-z, z], 4, 1.1 * 5**0.5))[0]
    known = {"bias": 0.1, "empirical_se": 0.2**0.5, "model_se": 0.2**0.5, "rmse": 0.21**0.5}
    table = study.summary()
    for name, value in (known | {"coverage": covered, "power": power}).items():
        # The scenarios are independent copies, so their spread is the Monte Carlo error.
        error = table[f"{name}_mcse"].mean()
        assert_allclose(table[name].mean(), value, atol=4 * error / 200**0.5)
        assert_allclose(table[name].std(), error, rtol=0.2)


def test_failures_are_counted_by_cause_and_never_averaged_in(large):
    found, row = large.results[3], large.summary().query("method == 'z'").loc[3]
    failed = found["x"][:, 0] - 0.5 > 2
    assert (row.used, row.failed) == (np.sum(~failed), failed.sum()) and failed.any()
    assert_allclose(row["mean"], found["z"].estimate[~failed].mean())
    causes = large.failures().loc[3]
    assert (causes.cause, causes["count"]) == ("INFINITE", failed.sum())
    assert large.rerun(3, causes["first"])["z"].status == js.Status.INFINITE
    assert (large.to_frame().status == "INFINITE").sum() == large.failures()["count"].sum()
    assert str(failed.sum()) in repr(large) and "scenario_mean" in large.scenarios


def test_a_replicate_depends_only_on_the_seed_the_scenario_and_its_number(large, monkeypatch):
    wanted, one = large.results[3]["x"], {"mean": 0.5, "n": 20}
    assert_array_equal(run(one, [19_999, 7]).results[0]["x"], wanted[[7, 19_999]])
    assert_array_equal(run(pd.DataFrame([one]), 50, chunk_size=3).results[0]["x"], wanted[:50])
    assert_array_equal(large.rerun(3, 11)["x"], wanted[11])
    for module in ("numerics.batching", "simulation.replicates", "frame.studies.running"):
        monkeypatch.setattr(f"jaxsurv.{module}.on_cpu", lambda: False)
    assert_allclose(run(one, 50, chunk_size=16).results[0]["x"], wanted[:50], rtol=1e-13)
    assert not np.isin(run(one, 50, seed=6).results[0]["x"], wanted).any()


def test_scenarios_are_independent_unless_they_are_paired(large):
    assert abs(np.corrcoef(large.results[2]["x"][:, 0], large.results[3]["x"][:, 0])[0, 1]) < 0.03
    first, second = run({"n": 6, "mean": [0, 0.5]}, 20, paired=True, dtype="float32").results
    assert_allclose(second["x"] - first["x"], 0.5, atol=1e-6)
    assert first["x"].dtype == np.float32


def test_it_compiles_once_for_each_shape_and_sees_a_changed_global(compilations):
    def draw(key, scenario):
        return scenario.law.sample(key, (scenario.n,)).sum() * scenario.weights[1] + shift

    laws = [js.Weibull(1, 2), js.Weibull(3, 0.5)]
    grid, shift = {"n": [2, 3], "law": laws, "weights": [[0, 1], [0.5, 2]]}, 0
    before = run(grid, 10, draw).results
    assert len(compilations) == 2 and len(before) == 8
    shift = 1
    assert_allclose(run(grid, 10, draw).results[7]["value"], before[7]["value"] + 1)


def test_a_chunks_memory_does_not_grow_with_the_replicates():
    def capacity(count):
        return replicates.Program(
            lambda key, _: jax.random.normal(key, 1000), {}, {}, count
        ).capacity

    assert capacity(10**8) <= 1.01 * capacity(10**6) < 10**6


def test_fits_posteriors_and_marker_models_run_inside_a_study():
    def cohort(key, scenario):
        keys = jax.random.split(key, 3)
        level = jax.random.normal(keys[0], 150)
        options = {"association": 0.5, "noise": 0.5, "end": 5}
        seen = js.simulate_visits(
            keys[1], js.Exponential(0.2), lambda t: level + 0 * t, [0, 1, 2], **options
        )
        ones = jnp.ones((450, 1))
        marker = js.reml(ones, ones, seen.marker, seen.id, subjects=150)
        smooth = marker.coef + js.past_effects(marker, ones, ones, seen.marker, seen.id, seen.time)
        visits = js.Visits(smooth, seen.id, seen.time)
        return {
            "marker": js.finding(marker, 0),
            "visits": js.maximize(js.PartlyConditional(js.Cox()), visits, seen.y),
            "posterior": js.finding(
                js.nuts(keys[2], WEIBULL, level[:, None], seen.y[::3], chains=2, draws=300), -0.5
            ),
            "no events": js.maximize(WEIBULL, level[:, None], js.Surv(ones[:150, 0], False)),
        }

    study = run(None, 40, cohort)
    table = study.summary({("visits", "coef[0]"): 0.5}).groupby("method", sort=False).first()
    assert list(table.index) == ["marker", "visits", "posterior", "no events"]
    right = table[:3]
    assert (abs(right.bias) < 3.5 * right.bias_mcse).all() and (right.coverage > 0.8).all()
    assert_allclose(right.model_se, right.empirical_se, rtol=0.35)
    assert table.loc["no events", ["used", "failed"]].tolist() == [0, 40]
    assert "NO_EVENTS" in set(study.failures().cause)


def test_a_posterior_that_did_not_mix_or_diverged_is_a_failure():
    values, calm = np.random.default_rng(0).normal(size=(4, 500, 1)), np.zeros((4, 500), bool)

    def of(values, diverging):
        return js.finding(js.Draws({"coef": values}, None, diverging, None, None, 0, None), 0)

    good = of(values, calm)
    assert good.status == 0 and good.terms == ("coef[0]",)
    assert_allclose([good.conf_low, good.conf_high], np.quantile(values, [[0.025], [0.975]]))
    assert of(values + np.arange(4)[:, None, None], calm).status == js.Status.NOT_MIXED
    assert of(values, values[..., 0] > 2).status == js.Status.DIVERGED
    assert js.finding(np.ones(2), std_error=np.array([1, np.nan])).status.tolist() == [0, 8]


def test_the_figures_show_the_summary(large):
    table = large.summary().query("method == 'z'")
    (lines,) = large.plot_zip(scenarios=[0]).collections
    ends = np.array(lines.get_segments())[..., 0]
    covers = (ends[:, 0] <= 0) & (ends[:, 1] >= 0)
    assert np.all(np.diff(covers * 1) <= 0) and abs(covers.mean() - table.coverage[0]) < 0.002
    curves = [bars.lines[0].get_ydata() for bars in large.plot_power("mean").containers]
    assert_allclose(np.ravel(curves).astype(float), table.power)
    with pytest.raises(ValueError, match="needs a term with a truth"):
        large.plot_zip("x[0]")
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"function": lambda key, s: np.random.default_rng().normal()}, "does not use its key"),
        ({"function": lambda key, s: jax.random.normal(key) + np.random.rand()}, "np.random"),
        ({"function": lambda key, s: jax.random.normal(key) if s.mean else 0}, "static="),
        ({"function": lambda key, s: s.size}, "but no 'size'"),
        ({"function": lambda key, s: js.finding(jax.random.normal(key, 2), jnp.ones(3))}, "shape"),
        ({"function": lambda key, s: jax.random.normal(key, 10**6), "replicates": 10**5}, "GiB"),
        ({"grid": GRID | {"mean": [0, 0.0]}}, "twice"),
        ({"grid": dict.fromkeys("abcdefgh", range(10))}, "100,000,000 scenarios"),
        ({"grid": [{"n": 1}, {"m": 2}]}, "same names"),
        ({"replicates": 1e4}, "whole number"),
        ({"static": ["nn"]}, "'nn'"),
    ],
)
def test_a_mistake_is_explained(options, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        run(**options)

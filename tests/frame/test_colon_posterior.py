"""The colon posteriors against the draws of brms."""

import copy
import dataclasses

import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose, assert_array_equal

import jaxsurv as js
from tests.support import ARMS, colon_posterior, reference, sample_colon, table

CASES = dict(zip([False, True], reference("colon_bayes").values(), strict=True))
both_models = pytest.mark.parametrize("by_arm", CASES, ids=["common shape", "shape by arm"])
NAMES = [
    *["b_Intercept", "b_rxLev", "b_rxLevP5FU", "b_sexMale", "b_age", "b_nodes"],
    *["bsp_modiffer", "b_adhere1", "bsp_moextent", "simo_modiffer1[1]", "simo_modiffer1[2]"],
    *["simo_moextent1[1]", "simo_moextent1[2]", "simo_moextent1[3]"],
]
SHAPES = ["b_shape_rxObs", "b_shape_rxLev", "b_shape_rxLevP5FU"]


def summaries(post, times):
    curve, individual = (post.marginal(at={"rx": ARMS}, average=a) for a in ("curve", "individual"))
    return {
        "survival": curve.survival(times),
        "marginal_hazard": curve.hazard(times),
        "mean_of_hazards": individual.hazard(times),
        "marginal_median": curve.median(),
        "mean_of_individual_medians": individual.median(),
        "rmst_1825": curve.rmst(1825),
    }


def assert_close_in_mcse(draws, wanted, statistic="median"):
    draws = np.reshape(draws.T, (-1, 4, 1000))
    got = getattr(np, {"sd": "std"}.get(statistic, statistic))(draws, axis=(1, 2))
    error = np.hypot(array_stats.mcse(draws, method=statistic), wanted[f"mcse_{statistic}"])
    assert np.abs((got - wanted[statistic]) / error).max() < 4


@both_models
def test_parameters_match_within_monte_carlo_error(by_arm):
    draws = colon_posterior(by_arm).draws.to_numpy().T.copy()
    if not by_arm:
        draws[-1] = np.exp(draws[-1])
    for name, own in zip(NAMES + (SHAPES if by_arm else ["shape"]), draws, strict=True):
        for statistic in ("mean", "sd"):
            assert_close_in_mcse(own, CASES[by_arm]["parameters"][name], statistic)


@both_models
def test_marginal_summaries_match_within_monte_carlo_error(by_arm):
    case = CASES[by_arm]
    got = summaries(colon_posterior(by_arm), case["times"])
    for name, estimate in got.items():
        for i, arm in enumerate(ARMS):
            assert_close_in_mcse(estimate.draws[:, i], case["arms"][arm][name])
            assert_allclose(estimate.std_error[i], case["arms"][arm][name]["sd"], rtol=0.1)
    contrasts = {
        "ratio_of_mean_hazards": got["mean_of_hazards"].ratio("Obs"),
        "marginal_hazard_ratio": got["marginal_hazard"].ratio("Obs"),
        "survival_difference": got["survival"].difference("Obs"),
        "marginal_median_difference": got["marginal_median"].difference("Obs"),
        "rmst_1825_difference": got["rmst_1825"].difference("Obs"),
    }
    for name, estimate in contrasts.items():
        for i, arm in enumerate(ARMS[1:]):
            assert_close_in_mcse(estimate.draws[:, i], case["contrasts_vs_Obs"][arm][name])
    # Where a shortest interval lies is far noisier than its width, or than the mass that it holds.
    low, high = np.transpose([case["arms"][arm]["marginal_median"]["hdi95"] for arm in ARMS])
    median = got["marginal_median"]
    inside = ((low <= median.draws) & (median.draws <= high)).T.reshape(3, 4, 1000) * 1.0
    error = np.sqrt(2) * array_stats.mcse(inside, method="mean")
    assert (abs(inside.mean(axis=(1, 2)) - 0.95) < 4 * error).all()
    assert_allclose(np.diff(median.interval(method="hdi"), axis=0)[0], high - low, rtol=0.1)


@both_models
def test_single_draws_match_to_eight_digits(by_arm):
    """Each stored draw is repeated 2,000 times, so that the averages are taken the fast way."""
    case, post, colon = CASES[by_arm], copy.copy(colon_posterior(by_arm)), table("colon")
    stored = [draw["parameters"] for draw in case["single_draws"]]
    values = np.array([[draw[name] for name in NAMES] for draw in stored])
    params = type(post.result.params)(
        zip(
            post.result.params,
            [values[:, 0], *np.split(values[:, 1:], [8, 10], axis=1)],
            strict=False,
        )
    )
    if by_arm:
        params["shape:coef"] = np.array([[draw[name] for name in SHAPES] for draw in stored])
    else:
        params["shape:intercept"] = np.log([draw["shape"] for draw in stored])
    repeated = type(params)((name, np.stack([a] * 2000)) for name, a in params.items())
    post.result = dataclasses.replace(post.result, params=repeated)
    got = summaries(post, case["times"])
    for d, wanted in enumerate(case["single_draws"]):
        one = {name: a[d] for name, a in params.items()}
        rows = post.model.log_likelihood(one, post.design(), js.Surv(colon.time, colon.status))
        assert_allclose(
            [rows.sum(), *rows[:5]],
            [wanted["loglik"], *wanted["pointwise_loglik_rows_0_to_4"]],
            rtol=1e-10,
        )
        for name, estimate in got.items():
            assert_allclose(
                estimate.draws[d], [wanted["arms"][arm][name] for arm in ARMS], rtol=1e-8
            )


@both_models
def test_twenty_seeds_in_a_row_mix(by_arm):
    for seed in range(20):
        post = sample_colon(by_arm, seed)
        summary = post.summary()
        assert summary.r_hat.max() <= 1.02 and summary.ess_bulk.min() > 1000
        assert (post.draws.groupby("chain").std() > 0.75 * summary.sd).all().all()


def test_the_tail_of_a_monotonic_effect_is_reached():
    """Importance sampling with 100,000 effective draws puts 7.0% of the mass above zero."""
    above = np.mean([sample_colon(True, seed).draws["mo(differ)"] > 0 for seed in range(5)])
    assert abs(above - 0.070) < 0.008


def test_the_same_seed_gives_the_same_draws_with_or_without_a_progress_bar(capsys, compilations):
    first, count = colon_posterior(True), len(compilations)
    assert_array_equal(sample_colon(True, progress=True).draws, first.draws)
    assert "1200/1200" in capsys.readouterr().err
    assert not np.allclose(sample_colon(True, seed=2).draws, first.draws)
    assert len(compilations) == count


def test_the_default_priors_of_the_intercept_and_simplexes_are_those_of_brms():
    priors = colon_posterior(True).prior_summary().prior
    assert priors["Intercept"] == "StudentT(3, 7.6, 2.5)"
    assert priors["simplex:mo(extent)"] == "Dirichlet([1, 1, 1])"
    assert (priors["mo(differ)"], priors["shape:rx[Lev]"]) == ("Normal(0, 2.5)", "Normal(0, 0.5)")

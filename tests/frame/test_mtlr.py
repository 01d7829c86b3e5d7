"""Linear and Bayesian MTLR from a formula."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro.distributions import Normal, StudentT

import jaxsurv as js
from tests.support import case_table, crossing, pbc, reference, table

CASES, OUTCOME = reference("mtlr"), "Surv(time, event)"
LUNG, CUTS = table("lung"), [100, 200, 300, 450, 700]


@pytest.fixture(scope="module")
def fit():
    return js.fit(f"{OUTCOME} ~ age + sex", LUNG, js.MTLR(CUTS, 0.1))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", CASES)
def test_fits_match_r(name, dtype):
    case, data = CASES[name], case_table(CASES[name])
    if name == "interval_on_boundary":  # R takes these bounds to be just before a cut.
        inside = (data.lower > 0) & (data.upper > data.lower)
        data = data.assign(lower=data.lower - inside / 100, upper=data.upper - inside / 100)
    model = js.MTLR(case["time_points"], case["C1"], standardize=case["normalize"])
    fit, exact = js.fit(case["formula"], data, model, dtype=dtype), dtype == "float64"
    losses = [fit.objective, -fit.log_likelihood / fit.rows]
    assert_allclose(losses[0], case["objective"], atol=1e-12 if exact else 1e-6, rtol=0)
    assert_allclose(losses[1], case["mean_negative_loglik"], atol=1e-8 if exact else 1e-5)
    weights = fit.weights(standardized=case["normalize"]).value.T
    assert_allclose(weights, case["weights"], atol=1e-7 if exact else 1e-5)
    survival = fit.predict(data.iloc[case["rows"]]).survival(case["time_points"])
    assert_allclose(survival, case["survival"], atol=1e-8 if exact else 1e-5)


def test_a_bound_on_a_cut_allows_the_interval_that_starts_there():
    data = {"lower": [5, 15, 25, 35, 10], "upper": [5, 15, 25, 35, 20]}
    fit = js.fit("Surv(lower, upper, type='interval2') ~ 1", data, js.MTLR([10, 20, 30]))
    assert_allclose(fit.predict(data).probabilities().value[0], [0.2, 0.3, 0.3, 0.2], atol=1e-7)


def test_signed_statuses_in_a_formula():
    data = LUNG.assign(code=2 * LUNG.event - 1)
    sides = "Surv(time, code, type='signed')", "Surv(time, event, type='left')"
    assert_allclose(*(js.fit(f"{side} ~ age", data, js.MTLR(CUTS, 0.1)).coef for side in sides))


def test_without_features_it_is_the_life_table_with_greenwoods_errors():
    coarse = LUNG.assign(time=np.where(LUNG.event, 50, 0) + LUNG.time // 100 * 100)
    cuts = np.arange(100, 900, 100)
    found = js.fit(f"{OUTCOME} ~ 1", coarse, js.MTLR(cuts)).predict(coarse[:1]).survival(cuts)
    wanted = js.fit(f"{OUTCOME} ~ 1", coarse, js.KaplanMeier()).survival(cuts)
    assert_allclose([found.value, found.std_error], [wanted.value, wanted.std_error], rtol=1e-5)


def test_probabilities_averages_and_marks(fit):
    rows, average = fit.predict(LUNG), fit.marginal()
    mass, reached = rows.probabilities(), rows.survival_to_starts()
    assert_allclose(reached, 1 - mass.value.cumsum(axis=1) + mass.value, atol=1e-14)
    assert_allclose(mass.std_error[:, [0, -1]], reached.std_error[:, [1, -1]])
    assert_allclose(average.probabilities().value[0], mass.value.mean(axis=0))
    assert_allclose(average.mean().value, rows.mean().value.mean())
    assert_allclose(average.survival(average.median().value[0]).value, 0.5)
    assert np.corrcoef(rows.crank, LUNG.sex)[0, 1] < -0.5
    late = rows.quantile([0.5, 0.88])
    assert (late.extrapolated == (late.value > 700)).all() and 0 < late.extrapolated[
        :, 1
    ].mean() < 1
    assert "extrapolated" not in average.median().to_frame()
    assert fit.marginal(at={"sex": [1, 2]}).mean().difference(1).to_frame().extrapolated.all()
    assert "1 extrapolated past the last cut" in repr(average.survival([700, 701]))


def test_crossing_hazards_are_closer_to_the_truth_than_with_cox():
    (data, truth), times = crossing(0, 3000), np.linspace(1, 20, 20)
    fits = (js.fit(f"{OUTCOME} ~ arm * age", data, model) for model in (js.MTLR(), js.Cox()))
    ours, cox = (
        np.abs(f.predict().survival(times) - truth[:, None].survival(times)).mean() for f in fits
    )
    assert ours < 0.02 < 0.06 < cox


def test_an_interval_without_events_gets_no_probability(fit):
    padded = js.fit(f"{OUTCOME} ~ age + sex", LUNG, js.MTLR([1, *CUTS], 0.1))
    assert_allclose(padded.predict().survival(CUTS), fit.predict().survival(CUTS), atol=1e-7)
    assert_allclose(padded.predict(LUNG[:1]).survival(1).interval(), 1)


def test_default_cuts_are_quantiles_with_repeats_and_empty_intervals_merged():
    assert_allclose(
        js.fit(f"{OUTCOME} ~ age", LUNG, js.MTLR(3, 1)).cuts, LUNG.time.quantile([0.25, 0.5, 0.75])
    )
    data = {
        "time": [1] * 6 + [2, 3, 4, 5, 6, 7],
        "event": [1] * 6 + [0, 0, 0, 1, 0, 0],
        "x": range(12),
    }
    assert list(js.fit(f"{OUTCOME} ~ x", data, js.MTLR(10, 1)).cuts) == pytest.approx([2, 6])


def test_constant_and_surplus_features_get_the_penalised_fit(fit):
    with pytest.warns(js.JaxsurvWarning, match="'k' are constant"):
        more = js.fit(f"{OUTCOME} ~ age + sex + k", LUNG.assign(k=0.1), js.MTLR(CUTS, 0.1))
    assert_allclose(more.weights(), [*fit.weights().value, [0] * 5], atol=1e-7)
    # Copies of a feature share its weight, so 160 of each need 160 times the penalty.
    copies = (
        pd.DataFrame(np.tile(LUNG[["age", "sex"]], 160))
        .add_prefix("x")
        .join(LUNG[["time", "event"]])
    )
    wide = js.fit(f"{OUTCOME} ~ .", copies, js.MTLR(CUTS, 16))
    assert_allclose(wide.predict().survival(CUTS), fit.predict().survival(CUTS), atol=1e-6)


@pytest.mark.parametrize(
    ("terms", "model", "message"),
    [
        ("age", js.MTLR([300, 2000]), "cuts 2000 apart"),
        ("age + I(2 * age)", js.MTLR(CUTS, 0), r"linearly dependent.*'age', 'I\(2 \* age\)'"),
        ("age + I(time < 100)", js.MTLR(CUTS, 0), r"infinity.*'I\(time < 100\)'"),
        ("age + offset(sex)", js.MTLR(), "no offset"),
        ("age + strata(sex)", js.MTLR(), "Only js.Cox"),
    ],
)
def test_models_that_the_data_cannot_determine_are_named(terms, model, message):
    with pytest.raises(ValueError, match=message):
        js.fit(f"{OUTCOME} ~ {terms}", LUNG, model)


def test_the_wrapper_takes_it_and_clusters_its_errors():
    visits, inner = pbc(), js.MTLR([365, 1095, 1825], 0.01)
    wrapped = js.fit(
        "Surv(futime, death) ~ day + log_bili", visits, js.PartlyConditional(inner, "id", "day")
    )
    plain = js.fit("Surv(futime - day, death) ~ day + log_bili", visits, inner)
    ours, naive = (each.predict(visits[:5]).risk(1825) for each in (wrapped, plain))
    assert_allclose(ours, naive)
    assert np.all(ours.std_error > 1.3 * naive.std_error)
    assert_allclose(wrapped.evaluate(visits), plain.evaluate(visits))


def test_scores_on_a_table(fit):
    scores = fit.evaluate(LUNG)
    assert_allclose(scores.loss, -fit.log_likelihood / 228)
    ranked = js.fit(f"{OUTCOME} ~ risk", LUNG.assign(risk=fit.predict().crank), js.Cox())
    assert_allclose(scores.concordance, ranked.concordance)


def test_the_figure_of_weights(fit):
    age, sex = fit.plot_weights()
    assert_allclose(sex.lines[0].get_xydata().T, [CUTS, fit.weights(standardized=True).value[1]])
    assert (age.get_title(), len(age.collections)) == ("age", 1)
    plt.close("all")


def test_credible_bands_cover_crossing_curves_and_the_prior_smooths():
    (data, truth), formula = crossing(1, 600), f"{OUTCOME} ~ arm * age"
    options = {"seed": 1, "progress": False}
    post = js.sample(formula, data, js.MTLR(10), **options)
    low, high = post.predict(data[:40]).survival(post.cuts).interval()
    curves = truth[:40, None].survival(post.cuts)
    assert np.mean((low < curves) & (curves < high)) > 0.8 and np.mean(high - low) < 0.12
    stiff = js.sample(formula, data, js.MTLR(10), priors={"drift": Normal(0, 0.01)}, **options)

    def odds_ratios(each):
        arms = each.predict({"arm": [0, 1], "age": 0})
        hazards = (arms.probabilities().value / arms.survival_to_starts().value)[:, :-1]
        return np.diff(np.log(hazards / (1 - hazards)), axis=0)

    assert np.ptp(odds_ratios(stiff)) < 0.3 < 2 < np.ptp(odds_ratios(post))
    priors = {"coef": Normal(0.3, 0.001), "drift": Normal(-0.2, 0.001)}
    known = js.sample(f"{OUTCOME} ~ arm", data, js.MTLR(3), priors=priors, **options)
    assert_allclose(odds_ratios(known)[0] * data.arm.std(), [0.4, 0.3, 0.2], atol=0.02)
    assert list(stiff.prior_summary().source) == ["default", "default", "user"]
    with pytest.raises(ValueError, match="each one Normal"):
        js.sample(formula, data, js.MTLR(10), priors={"coef": StudentT(3)})


def test_with_a_given_penalty_the_posterior_is_close_to_the_fit(fit):
    post = js.sample(f"{OUTCOME} ~ age + sex", LUNG, js.MTLR(CUTS, 0.1), seed=1, progress=False)
    drawn, fitted = (each.predict(LUNG[:5]).survival(CUTS) for each in (post, fit))
    assert np.all(np.abs(drawn.value - fitted.value) < 0.4 * fitted.std_error)
    assert_allclose(drawn.std_error, fitted.std_error, rtol=0.15)
    assert_allclose(post.predict(LUNG[:5]).distr[:, None].survival(CUTS), drawn.draws.mean(axis=0))

"""Kaplan-Meier curves and log-rank tests."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from tests.support import case_table, messy_cohort, reference, table

CASES = reference("cox")
KM = js.KaplanMeier()


def close(actual, desired):
    desired = np.nan_to_num(
        np.array(desired, float), nan=np.inf, posinf=np.inf
    )  # R's NA is "not reached".
    assert_allclose(actual, desired, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("km_")])
def test_curves_match_r(name):
    case = CASES[name]
    fit = js.fit(case["formula"], case_table(case), KM, weights=case["weights"], robust=False)
    survival, hazard = fit.survival(case["times"]), fit.cumulative_hazard(case["times"])
    close(fit.at_risk(case["times"]), case["n_risk"])
    close([survival.value, survival.std_error], [case["survival"], case["greenwood_se"]])
    close(survival.interval(), [case["lower95_loglog"], case["upper95_loglog"]])
    close(survival.interval(method="log"), [case["lower95_log"], case["upper95_log"]])
    close([hazard.value, hazard.std_error], [case["nelson_aalen"], case["nelson_aalen_se"]])
    quantiles, area = fit.quantile(case["quantile_p"]), fit.rmst(case["rmst_horizon"])
    close(quantiles, case["quantile"])
    limits = [case["quantile_lower95_log"], case["quantile_upper95_log"]]
    close(quantiles.interval(method="log"), limits)
    close([area.value, area.std_error], [case["rmst"], case["rmst_se"]])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "rho" in case])
def test_log_rank_tests_match_r(name):
    case = CASES[name]
    test = js.logrank(case["formula"], case_table(case), rho=case["rho"])
    close(test.summary().T, [case["observed"], case["expected"]])
    close(test.variance, case["variance"])
    close([test.statistic, test.p_value], [case["chisq"], case["p"]])


def test_a_curve_solved_by_hand():
    data = {"t": [1, 2, 2, 2, 3, 4], "e": [1, 1, 1, 0, 0, 1]}
    fit = js.fit("Surv(t, e) ~ 1", data, KM)
    rows = fit.table()
    close(
        rows[["time", "at_risk", "events", "survival"]].T,
        [[1, 2, 4], [6, 5, 1], [1, 2, 1], [5 / 6, 0.5, 0]],
    )
    close(rows.std_error[1], 0.5 * np.sqrt(1 / 30 + 2 / 15))
    close([fit.median().value, fit.mean().value], [[3], [1 + 5 / 6 + 1]])
    spent = fit.survival(9)  # Known to be 0 after follow-up, but without an error.
    assert spent.value == 0 and np.isnan([spent.std_error, *spent.interval()]).all()


def test_without_events_the_curve_stays_at_one():
    data = table("all_censored")
    fit = js.fit("Surv(time, event) ~ 1", data, KM)
    close(fit.survival([0, data.time.max()]).interval(), np.ones((2, 1, 2)))
    close([fit.median().value, fit.rmst(2).value], [[np.inf], [2]])
    assert fit.table().empty and "inf" in repr(fit)


def test_nothing_is_claimed_beyond_follow_up():
    fit = js.fit("Surv(time, event) ~ sex", table("lung"), KM)
    for verb in (fit.survival, fit.rmst, fit.cumulative_hazard, fit.hazard):
        with pytest.warns(js.JaxsurvWarning, match="Nobody was followed beyond 965"):
            assert np.isnan(verb([900, 1000]).value).tolist() == [[False, False], [False, True]]
    with pytest.warns(js.JaxsurvWarning, match="rmst"):
        assert np.isnan(fit.mean().value).all()


@pytest.mark.parametrize("seed", range(3))
def test_whole_weights_are_repeated_rows_and_split_rows_are_whole_ones(seed):
    data = messy_cohort(seed, entry=False).assign(w=lambda rows: np.ceil(rows.w))
    repeated = data.loc[data.index.repeat(data.w.astype(int))]
    cut = repeated.time / 2
    pieces = pd.concat([repeated.assign(time=cut, event=False), repeated.assign(start=cut)])
    weighted = js.fit("Surv(time, event) ~ site", data, KM, weights="w")
    for other in (repeated, pieces):
        fit = js.fit("Surv(start, time, event) ~ site", other, KM)
        pd.testing.assert_frame_equal(fit.table(), weighted.table())
        close(fit.logrank(1, 1).statistic, weighted.logrank(1, 1).statistic)


def test_rows_get_their_group_and_averages_standardise():
    colon = table("colon")
    fit = js.fit("Surv(time, status) ~ rx + sex", colon, KM)
    cells = fit.survival(1000).to_frame().set_index(["rx", "sex"])
    rows = fit.predict(colon.head(9))
    own = cells.loc[list(zip(colon.rx[:9], colon.sex[:9], strict=True))]
    close([rows.survival(1000).value, rows.survival(1000).std_error], [own.estimate, own.std_error])
    close(rows.distr.survival(1000.0), own.estimate)
    assert len(set(rows.crank)) == len(set(own.index)) and len(rows.median().interval()[0]) == 9
    shares, arm = colon.sex.value_counts(normalize=True, sort=False).to_numpy(), cells.loc["Obs"]
    average = fit.marginal(at={"rx": "Obs"}).survival(1000)
    close(average.value, [shares @ arm.estimate])
    close(average.std_error, [np.linalg.norm(shares * arm.std_error)])


def test_contrasts_between_groups_add_their_variances():
    fit = js.fit("Surv(time, event) ~ sex", table("lung"), KM)
    for estimate in (fit.rmst(500), fit.survival(300), fit.median()):
        difference = estimate.difference(reference=1)
        close(difference.value, np.diff(estimate.value))
        close(difference.std_error, [np.linalg.norm(estimate.std_error)])


def test_an_early_empty_risk_set_is_named():
    data = {"a": [0, 5, 5], "b": [2, 8, 9], "e": [1, 1, 0]}
    with pytest.warns(js.JaxsurvWarning, match="Everyone at risk at 2 "):
        js.fit("Surv(a, b, e) ~ 1", data, KM)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(time, event) ~ ns(age, df=2)", "for groups"),
        ("Surv(time, event, type='left') ~ sex", "intervals"),
        ("Surv(time, event) ~ strata(sex)", "needs groups"),
        ("Surv(time, event) ~ sex + strata(sex)", "two groups"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(ValueError, match=message):
        js.logrank(formula, table("lung"))


@pytest.mark.parametrize("weights", [None, "w"])
def test_many_tied_rows_are_counted_to_the_same_curves(weights):
    data = messy_cohort(0, rows=20_000, entry=False).assign(w=lambda rows: rows.w.round())
    sides = "Surv(time, event)", "Surv(start, time, event)"  # Rows with entries are not counted.
    counted, plain = (
        js.fit(f"{y} ~ site + strata(I(a > 0))", data, KM, weights=weights) for y in sides
    )
    pd.testing.assert_frame_equal(counted.table(), plain.table())
    pd.testing.assert_frame_equal(counted.summary(), plain.summary())
    close(counted.logrank(1).statistic, plain.logrank(1).statistic)
    close(counted.marginal().survival(3).std_error, plain.marginal().survival(3).std_error)


@pytest.mark.parametrize("model", [KM, js.Cox()])
def test_a_fit_does_not_change_with_its_table(model):
    columns = {
        name: np.array(column, float) for name, column in messy_cohort(0, entry=False).items()
    }
    fits = [
        js.fit("Surv(start, time, event) ~ site", columns, model, weights=columns["w"])
        for _ in "ab"
    ]
    before = fits[0].marginal().survival(3).to_frame()
    for column in columns.values():
        column[:] = 1
    pd.testing.assert_frame_equal(fits[1].marginal().survival(3).to_frame(), before)

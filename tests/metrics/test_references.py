"""Scores against R's survival and riskRegression."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from jaxsurv import metrics
from tests.support import reference, table

CASES = reference("metrics")
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def read(case):
    data = table(case["data"])
    baseline = js.Weibull(case["weibull_shape"], case["weibull_scale"])
    rows = js.Predictions.from_parts(lp=data.risk_score, baseline=baseline)
    return js.Surv(data.time, data.event), rows


@each_case
def test_concordance(case):
    y, rows = read(case)
    for name, wanted in case["survival_concordance"].items():
        method, _, limited = name.partition("_")
        found = metrics.concordance(y, rows, method, tau=case["tau"] if limited else None)
        assert_allclose([found.value, found.std_error], [wanted["c"], wanted["se"]], rtol=1e-10)


@each_case
def test_brier_and_auc(case):
    (y, rows), times, wanted = read(case), case["times"], case["riskRegression"]
    for name, found in {
        "brier": metrics.brier(y, rows, times),
        "auc": metrics.auc(y, rows.crank, times),
    }.items():
        assert_allclose(found.value, wanted[name], rtol=1e-10)
        if "no_ties" in case["data"]:
            assert_allclose(found.std_error, wanted[f"{name}_se"], rtol=1e-10)
    assert_allclose(metrics.auc(y, rows, times).value, wanted["auc"], rtol=1e-10)
    gain = 1 - np.divide(wanted["brier"], wanted["brier_kaplan_meier"])
    assert_allclose(metrics.ipa(y, rows, times).value, gain, rtol=1e-10)
    for rule, key in {"trapezoid": "ibs_trapezoid", "step": "ibs_step_from_zero"}.items():
        found = metrics.integrated_brier(y, rows, case["ibs_grid"], rule=rule)
        assert_allclose(found.value, case["direct"]["G_left_limit"][key], rtol=1e-10)
    curve = metrics.roc(y, rows.crank, times[1])
    assert_allclose(
        np.trapezoid(curve.true_positive_rate, curve.false_positive_rate), wanted["auc"][1]
    )


def test_errors_under_heavy_ties_are_those_of_the_jackknife():
    """Here riskRegression's are up to 4% above it."""
    (y, rows), times = read(CASES["lung_months"]), CASES["lung_months"]["times"]
    for score, given in ((metrics.brier, rows.predictive(times)), (metrics.auc, rows.crank)):
        found = score(y, given, times)
        moved = [score(y, given, times, weights=1 + 1e-6 * row).value for row in np.eye(227)]
        wanted = np.linalg.norm(np.subtract(moved, found.value) / 1e-6, axis=0) * (227 / 226) ** 0.5
        assert_allclose(found.std_error, wanted, rtol=2e-3)


@each_case
def test_d_calibration_and_expected_mortality(case):
    (y, rows), wanted = read(case), case["d_calibration"]
    found = metrics.d_calibration(y, rows)
    assert_allclose(found.counts, wanted["bins"], rtol=1e-10)
    assert_allclose(found[1:], [wanted["statistic"], wanted["p"]], rtol=1e-10)
    grid = case["ibs_grid"]
    matrix = js.Predictions.from_parts(rows.predictive(grid), grid)
    assert_allclose(matrix.crank[:5], case["mlr3proba"]["expected_mortality_on_grid_rows_0_to_4"])


def test_scores_near_the_end_of_follow_up_and_a_horizon_beyond_it():
    data, wanted = (
        table("ipcw_censoring_reaches_zero"),
        reference("hard_cases")["ipcw_censoring_reaches_zero"],
    )
    y, survival = js.Surv(data.time, data.event), data[["surv_12", "surv_36"]]
    assert_allclose(metrics.brier(y, survival, [12, 36]).value, wanted["values"]["brier"], 1e-9)
    assert_allclose(metrics.auc(y, data.risk, [12, 36]).value, wanted["values"]["auc"], 1e-9)
    for score, given in ((metrics.brier, data.surv_60), (metrics.auc, data.risk)):
        with pytest.raises(ValueError, match="score at 60 cannot be estimated"):
            score(y, given, 60)
    train = y[data.time.to_numpy() < 50]
    assert np.isfinite(
        [metrics.brier(y, survival, [12, 36], train), metrics.auc(y, data.risk, [12, 36], train)]
    ).all()
    assert 0.5 < metrics.concordance(y, data.risk, "uno", train=train).value < 0.8

"""Scores against their definitions, and under transformations."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxsurv as js
from jaxsurv import metrics
from tests.support import messy_cohort, simulate

X, TIME, EVENT = simulate(rows=400)
Y, LAW, TIMES = (
    js.Surv(TIME, EVENT),
    js.Weibull(1.4, 10 * np.exp(0.4 * X.sum(1))),
    np.array([4.0, 9]),
)
RISK, ALIVE = -X.sum(axis=1).round(1), np.exp(-((TIMES / LAW.scale[:, None]) ** 1.4))
SCORES = {
    "harrell": lambda y, rows, **options: metrics.concordance(y, RISK[rows], **options),
    "auc": lambda y, rows, **options: metrics.auc(y, RISK[rows], TIMES, **options),
    "brier": lambda y, rows, **options: metrics.brier(y, ALIVE[rows], TIMES, **options),
    "ipa": lambda y, rows, **options: metrics.ipa(y, ALIVE[rows], TIMES, **options),
    "integral": lambda y, rows, **options: metrics.integrated_brier(
        y, ALIVE[rows], TIMES, **options
    ),
    "log loss": lambda y, rows, **options: metrics.log_loss(y, LAW[rows], **options),
}
EVERY = np.arange(400)


@pytest.mark.parametrize("few", [2**13, 0], ids=["dense", "compiled"])
def test_concordance_counts_the_pairs_of_strata_ties_and_delayed_entry(few, monkeypatch):
    monkeypatch.setattr("jaxsurv.numerics.dominance._FEW", few)
    data = messy_cohort(0, 1500)
    start, time, event, site, w = (
        data[n].to_numpy() for n in ("start", "time", "event", "site", "w")
    )
    risk = np.r_[data.a[:1400], np.inf, np.inf, -0.0, data.a[:97].round()]
    later = (time > time[:, None]) | ((time == time[:, None]) & ~event)
    pairs = np.outer(w * event, w) * later * (start < time[:, None]) * (site == site[:, None])
    agree = (risk < risk[:, None]) + (risk == risk[:, None]) / 2
    wanted = (pairs * agree).sum() / pairs.sum()
    excess = pairs * (agree - wanted) / pairs.sum()
    found = metrics.concordance(js.Surv(time, event, start), risk, strata=site, weights=w)
    assert_allclose(found.value, wanted, rtol=1e-12)
    assert_allclose(found.influence, excess.sum(0) + excess.sum(1), atol=1e-14)


@pytest.mark.parametrize("score", SCORES.values(), ids=SCORES)
def test_weights_are_repeats_in_any_order_and_copies_in_a_cluster_add_nothing(score):
    counts = np.resize([0, 1, 3], 400)
    rows = np.random.default_rng(0).permutation(np.repeat(EVERY, counts))
    weighted, repeated = score(Y, EVERY, weights=counts), score(Y[rows], rows)
    assert_allclose(weighted.to_frame(), repeated.to_frame(), rtol=1e-9)
    twice = np.tile(EVERY, 2)
    assert_allclose(
        score(Y[twice], twice, cluster=twice).to_frame(), score(Y, EVERY).to_frame(), 1e-9
    )


@pytest.mark.parametrize("score", SCORES.values(), ids=SCORES)
def test_influence_is_the_derivative_by_a_weight(score):
    found = score(Y, EVERY)
    for row in (np.argmax(EVENT), np.argmax(~EVENT & (TIME < 4)), np.argmax(TIME)):
        up, down = (score(Y, EVERY, weights=1 + (row == EVERY) * h).value for h in (1e-4, -1e-4))
        assert_allclose(found.influence[..., row], (up - down) / 2e-4, rtol=0.01, atol=2e-6)


def test_scores_work_under_jit_and_vmap_where_bad_input_is_nan(x64):
    def scores(time, risk, alive):
        y = js.Surv(time, EVENT)
        return [
            metrics.concordance(y, risk, "uno"),
            metrics.auc(y, risk, TIMES),
            metrics.ipa(y, alive, TIMES),
            metrics.log_loss(y, js.Weibull(1.4, 10 / alive[:, 0])),
        ], metrics.d_calibration(y, js.Weibull(1.4, 10 / alive[:, 0]))

    time, risk = np.ceil([TIME, np.minimum(TIME, 8)]), np.array([RISK, np.r_[np.nan, RISK[1:]]])
    traced, test = jax.jit(jax.vmap(scores, (0, 0, None)))(time, risk, ALIVE)
    wanted, wanted_test = scores(time[0], RISK, ALIVE)
    for found, own in zip(traced, wanted, strict=True):
        assert_allclose([found.value[0], found.std_error[0]], [own.value, own.std_error], 1e-9)
    assert_allclose(test.p_value[0], wanted_test.p_value, rtol=1e-6)
    assert np.isnan(traced[0].value[1]) and np.isnan(traced[2].value[1]).tolist() == [False, True]


def test_a_paired_difference_has_the_spread_of_its_replicates():
    found = []
    for seed in range(300):
        x, time, event = simulate(seed, 200)
        one, other = (metrics.auc(js.Surv(time, event), -r, 8.0) for r in (x.sum(1), x[:, 0]))
        found.append(one.difference(other))
    assert_allclose(np.mean([d.std_error for d in found]), np.std([d.value for d in found]), 0.12)
    assert found[0].to_frame().p_value.item() == pytest.approx(
        2 * stats.norm.sf(found[0].value / found[0].std_error)
    )
    with pytest.raises(ValueError, match="the same score"):
        one.difference(metrics.auc(js.Surv(time, event), x[:, 0], 9.0))


def test_calibration_is_kaplan_meier_within_groups_of_predictions():
    found, low = metrics.calibration(Y, LAW, 9.0, bins=2), ALIVE[:, 1] > np.median(ALIVE[:, 1])
    wanted = js.fit("Surv(t, e) ~ 1", {"t": TIME[low], "e": EVENT[low]}, js.KaplanMeier()).risk(9.0)
    assert_allclose(
        found.table.iloc[0],
        [200, 1 - ALIVE[low, 1].mean(), *wanted.value, *np.ravel(wanted.interval())],
        1e-6,
    )
    assert abs(found.observed_over_expected - 1) < 0.1
    assert_allclose(found.plot().lines[1].get_ydata(), found.table.observed)
    assert_allclose(
        metrics.roc(Y, RISK, 9.0).plot().lines[1].get_xydata()[[0, -1]], [[0, 0], [1, 1]]
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.brier(Y, ALIVE.T, TIMES), r"needs the shape \(400, 2\)"),
        (lambda: metrics.brier(Y, 100 * ALIVE, TIMES), "not from 0 to 1 in rows 1, 2"),
        (lambda: metrics.concordance(Y, np.where(EVERY == 6, np.nan, RISK)), "NaN in row 7"),
        (lambda: metrics.auc(Y, RISK, 0.001), "no event before"),
        (lambda: metrics.auc(js.Surv(TIME, EVENT, TIME / 2), RISK, 9), "delayed entry"),
        (lambda: metrics.concordance(js.Surv.interval(TIME, TIME + 1), RISK), "Use log_loss"),
        (lambda: metrics.log_loss(Y, js.KaplanMeier().distribution(Y)), "no density"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

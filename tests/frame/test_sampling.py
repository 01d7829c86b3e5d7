import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro.distributions import (
    Dirichlet,
    HalfNormal,
    LogNormal,
    MultivariateNormal,
    Normal,
    TruncatedNormal,
    Uniform,
)

import jaxsurv as js
from tests.support import WEIBULL, colon_posterior, sample_colon, simulate, table

LUNG = table("lung").dropna(subset="ph.ecog")


def test_the_summary_has_its_columns_and_prints():
    post = colon_posterior(True)
    summary = post.summary()
    assert list(summary) == "mean sd median conf_low conf_high r_hat ess_bulk ess_tail".split()  # noqa: SIM905
    assert summary.index.name == "term" and post.converged
    assert_allclose(summary[["conf_low", "conf_high"]].T, post.draws.quantile([0.025, 0.975]))
    shortest = post.summary(method="hdi")
    assert (
        shortest.conf_high - shortest.conf_low <= summary.conf_high - summary.conf_low + 1e-3
    ).all()
    assert "mo(extent)[serosa]" in repr(post) and "<table" in post._repr_html_()


@pytest.mark.parametrize(
    ("form", "terms"),
    [("aft", "age + C(sex)"), ("ph", "age + C(sex)"), ("mean", "0 + C(sex) + age")],
)
def test_default_priors_are_weak_and_do_not_depend_on_units(form, terms):
    model, formula = js.Parametric(js.Weibull, form), f"Surv(time, event) ~ {terms}"
    wanted = js.fit(formula, LUNG, model).summary().loc[["age", "shape:Intercept"]]
    for unit in (1e-9, 1e9):
        data = LUNG.assign(time=LUNG.time * unit, age=(LUNG.age + 2000) * unit)
        got = js.sample(formula, data, model).summary().loc[wanted.index].mul([unit, 1], axis=0)
        assert np.abs((got["mean"] - wanted.estimate) / wanted.std_error).max() < 0.4
        assert_allclose(got.sd, wanted.std_error, rtol=0.08)


def test_the_most_specific_prior_wins_and_is_in_the_units_of_the_data():
    priors = {
        "coef": Normal(0, 3),
        "age": Normal(0.05, 1e-4),
        "celltype": HalfNormal(0.5),
        "celltype[large]": Uniform(-2, -1),
        "simplex:mo(karno > 50)": Dirichlet(np.ones(1)),
    }
    formula = "Surv(time, status) ~ age + celltype + trt + mo(karno > 50)"
    post = js.sample(formula, table("veteran"), WEIBULL, priors=priors, target_accept=0.95)
    draws, shown = post.draws, post.prior_summary()
    assert abs(draws["age"].mean() - 0.05) < 1e-4
    assert draws["celltype[adeno]"].min() > 0 and draws["celltype[large]"].between(-2, -1).all()
    assert shown.prior.iloc[1:6].tolist() == [
        "Normal(0.05, 0.0001)",
        *["HalfNormal(0.5)"] * 2,
        "Uniform(-2, -1)",
        "Normal(0, 3)",
    ]
    assert shown.source["Intercept"] == "default" and shown.source["age"] == "user"


def test_a_prior_on_the_levels_of_a_factor_is_on_the_coefficients_as_printed():
    priors = {"C(sex)": Normal(7, 0.001), "age": Normal(-0.02, 1e-5)}
    post = js.sample("Surv(time, event) ~ 0 + C(sex) + age", LUNG, WEIBULL, priors=priors)
    assert_allclose(post.coef.iloc[:3], [7, 7, -0.02], rtol=1e-3)


def test_a_misspelt_prior_is_refused():
    with pytest.raises(ValueError, match=r"No parameter takes the prior 'agee'.*'age'"):
        js.sample("Surv(time, event) ~ age", LUNG, WEIBULL, priors={"agee": Normal()})


def test_a_level_without_events_still_has_a_posterior():
    post = js.sample(
        "Surv(time, event) ~ .", table("level_without_events"), WEIBULL, target_accept=0.99
    )
    assert post.summary().conf_low["rare"] > 0


def test_poor_mixing_and_divergences_warn_with_a_remedy():
    with pytest.warns(js.JaxsurvWarning, match="effective draws.*raise `draws`") as caught:
        assert not sample_colon(True, draws=30).converged
    assert caught[0].filename.endswith("support.py")
    with pytest.warns(js.JaxsurvWarning, match="diverged.*raise `target_accept`"):
        sample_colon(True, target_accept=0.2)


def test_two_separate_modes_do_not_go_unnoticed():
    """A U-shaped effect is fitted equally well by a rise at the end or a fall at the start."""
    _, time, event = simulate(columns=0)
    data = {
        "time": np.r_[time, time / 5, time],
        "event": np.tile(event, 3),
        "level": np.repeat([0, 1, 2], 300),
    }
    with pytest.warns(js.JaxsurvWarning, match="several modes"):
        js.sample("Surv(time, event) ~ mo(level)", data, WEIBULL, draws=300)


def test_the_scale_of_fractional_weights_does_not_matter():
    data = LUNG.assign(w=np.resize([0.005, 0.015], len(LUNG)))
    post = js.sample("Surv(time, event) ~ age", data, WEIBULL, weights="w", chains=1, draws=3000)
    wanted = js.fit("Surv(time, event) ~ age", data, WEIBULL, weights="w").summary().std_error
    assert_allclose(post.summary().sd, wanted, rtol=0.12)


@pytest.mark.parametrize(
    ("prior", "spelt", "low"),
    [
        (
            TruncatedNormal(0.0, 0.1, low=-0.01),
            "LeftTruncatedDistribution(Normal(0, 0.1), -0.01)",
            -0.01,
        ),
        (LogNormal(-5.0, 1.0), "LogNormal(-5, 1)", 0),
        (MultivariateNormal(np.array([0.1]), np.eye(1) * 1e-8), "MultivariateNormal([0.1]", 0.099),
    ],
)
def test_other_kinds_of_prior_are_respected_and_shown(prior, spelt, low):
    post = js.sample(
        "Surv(time, event) ~ age", LUNG, WEIBULL, priors={"coef": prior}, target_accept=0.95
    )
    assert post.draws["age"].min() > low and post.prior_summary().prior["age"].startswith(spelt)


def test_a_posterior_without_covariates_has_draws_for_every_row():
    post = js.sample("Surv(time, event) ~ 1", LUNG, WEIBULL)
    draws = post.predict(LUNG.iloc[:3]).median().draws
    assert draws.shape == (4000, 3)
    assert_allclose(post.marginal().median().draws, draws[:, :1], rtol=1e-10)


def test_predictions_summarise_the_draws():
    post, rows = colon_posterior(False), table("colon").iloc[:3]
    got, draws = post.predict(rows), post.draws.to_numpy()
    laws = [
        post.model.distribution(
            {k: v[0, d] for k, v in post.result.params.items()}, post.design(rows)
        )
        for d in range(3)
    ]
    survival = got.survival([100, 1000])
    assert survival.draws.shape == (len(draws), 3, 2)
    assert_allclose(survival.draws[:3, :, 1], [law.survival(1000.0) for law in laws], rtol=1e-12)
    assert_allclose(survival.value, np.median(survival.draws, axis=0), rtol=1e-14)
    assert_allclose(got.distr.survival(1000.0), survival.draws[..., 1].mean(axis=0), rtol=1e-12)
    assert_allclose(
        got.distr[1].survival([100, 1000]), survival.draws[:, 1].mean(axis=0), rtol=1e-12
    )
    assert pd.Series(got.crank).rank().equals(pd.Series(-got.response).rank())

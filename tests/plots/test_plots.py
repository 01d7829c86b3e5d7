import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from tests.support import ARMS, WEIBULL, colon_posterior, table

DAYS = np.linspace(23, 3329, 12)


@pytest.fixture
def arms():
    yield colon_posterior(True).marginal(at={"rx": ARMS})
    plt.close("all")


def test_survival_curves_have_their_ribbons_and_median_lines(arms):
    survival = arms.survival(DAYS)
    axes = survival.plot((0.5, 0.8, 0.95, 0.99), median=True)
    assert len(axes.collections) == 12
    assert_allclose([line.get_ydata() for line in axes.lines[::2]], survival.value)
    assert_allclose([line.get_xdata()[-1] for line in axes.lines[1::2]], arms.median().value)
    assert_allclose(
        axes.collections[0].get_paths()[0].vertices[:, 1].min(), survival.interval(0.99)[0][0].min()
    )
    assert [own.get_title() for own in survival.plot(panels=True)] == ARMS


def test_ratios_get_a_log_axis_and_keep_their_colours(arms, tmp_path):
    hazard = arms.hazard(np.r_[0, DAYS])
    plain, ratios = hazard.plot(), hazard.ratio("Obs").plot(save=tmp_path / "new" / "ratio.png")
    assert (ratios.get_yscale(), ratios.get_ylabel()) == ("log", "Hazard ratio vs Obs")
    assert ratios.lines[0].get_color() == plain.lines[1].get_color()
    assert (tmp_path / "new" / "ratio.png").stat().st_size > 10_000
    with pytest.raises(ValueError, match="only on survival and risk"):
        hazard.plot(median=True)


def test_posteriors_and_fits_compare_side_by_side(arms):
    fit = js.fit("Surv(time, status) ~ rx", table("colon"), WEIBULL).marginal(at={"rx": ARMS})
    left, right = js.plots.compare({"Bayes": arms.median(), "ML": fit.median()})
    assert left.get_xlim() == right.get_xlim()
    assert_allclose(right.lines[0].get_xdata(), fit.median().value)
    assert (len(left.collections), len(right.collections)) == (5, 2)
    assert "at time 1825" in fit.rmst(1825).plot().get_xlabel()
    with pytest.raises(ValueError, match="single time"):
        js.plots.compare({"curves": arms.survival(DAYS)})


def test_labels_stay_text(tmp_path):
    names = {"Male": r"$\oops$", "Female": "_hidden"}
    colon = table("colon").assign(sex=lambda d: d.sex.map(names))
    curves = js.fit("Surv(time, status) ~ sex", colon, WEIBULL).marginal(
        at={"sex": list(names.values())}
    )
    legend = curves.survival(DAYS).plot(save=tmp_path / "a.png").get_legend()
    assert [text.get_text().strip() for text in legend.texts] == [r"\$\oops\$", "_hidden"]
    curves.median().ratio(r"$\oops$").plot(save=tmp_path / "b.png")
    assert (tmp_path / "b.png").exists()

"""Bayesian Weibull regression on the colon cancer trial, with population-averaged curves."""

import numpy as np
from numpyro.distributions import Normal

import jaxsurv as js

colon = js.datasets.load("colon")
formula = "Surv(time, status) ~ rx + sex + age + nodes + mo(differ) + adhere + mo(extent)"
model = js.Parametric(js.Weibull, form="mean")
priors = {"coef": Normal(0, 2.5)}

posteriors = {
    "Common shape": js.sample(formula, colon, model, priors=priors, seed=1),
    "Shape by arm": js.sample(
        formula,
        colon,
        model,
        ancillary={"shape": "0 + rx"},
        priors=priors | {"shape:coef": Normal(0, 0.5)},
        seed=1,
    ),
}

# Give all 888 patients each treatment in turn, and average their curves.
medians = {}
for title, posterior in posteriors.items():
    arms = posterior.marginal(at={"rx": ["Obs", "Lev", "Lev+5FU"]})
    medians[title] = arms.median()
    print(f"\n== {title} ==", posterior, medians[title], arms.rmst(1825), sep="\n\n")

# The curves are those of the second model, whose hazards need not be proportional.
days = np.linspace(23, 3329, 101)
levels = (0.5, 0.8, 0.95, 0.99)
arms.survival(days).plot(levels, median=True, panels=True, save="figures/survival.png")
arms.hazard(days).plot(save="figures/hazard.png")
arms.hazard(days).ratio(reference="Obs").plot(save="figures/hazard_ratio.png")
js.plots.compare(medians, save="figures/median.png")
print("\nSaved four figures in figures/")

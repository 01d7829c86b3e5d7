"""The Gompertz-Makeham law of mortality: its shape, and a fit on the age scale."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxsurv as js

# A negative constant makes this hazard negative in youth, so the law is used from age 40 on.
published = js.GompertzMakeham(alpha=7.478359e-05, beta=8.604875e-02, makeham=-1.846973e-03)
adults, ages = published.given(40), np.linspace(40, 110, 281)
print(f"From age 40: median age at death {adults.median():.1f}, mean {adults.mean():.1f}\n")

figure, panels = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
curves = {"Density": adults.density, "Probability of death": adults.cdf, "Hazard": adults.hazard}
for panel, (name, curve) in zip(panels, curves.items(), strict=True):
    panel.plot(ages, curve(ages))
    panel.set(xlabel="Age", ylabel=name)
panels[-1].set_yscale("log")
figure.suptitle("Gompertz-Makeham law, given survival to age 40")
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/gompertz_makeham_law.png", dpi=150)

# Patients enter the study at their age of diagnosis, and are followed for `futime` months.
mgus, formula = js.datasets.load("mgus2"), "Surv(age, age + futime / 12, death) ~ sex"
makeham = js.fit(formula, mgus, js.Parametric(js.GompertzMakeham))
gompertz = js.fit(formula, mgus, js.Parametric(js.Gompertz))
print(makeham, makeham.baseline().parameters(), sep="\n\n", end="\n\n")
print(js.likelihood_ratio_test({"Gompertz": gompertz, "Gompertz-Makeham": makeham}))
makeham.plot_fit("sex", others={"Gompertz": gompertz}, save="figures/gompertz_makeham_fit.png")

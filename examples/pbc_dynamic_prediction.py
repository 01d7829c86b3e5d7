"""The risk of death in primary biliary cholangitis, updated at each visit from repeated markers."""

import numpy as np

import jaxsurv as js

visits = js.datasets.load("pbcseq")
first = visits[visits.day == 0].assign(
    bilirubin=lambda rows: np.where(rows.bili > 2, "high", "low")
)

# At entry, one bilirubin value already separates the patients.
curves = js.fit("Surv(futime, death) ~ bilirubin", first, js.KaplanMeier())
print(curves, curves.logrank(), sep="\n\n")
curves.plot(test=True, xlabel="Days since entry", save="figures/pbc_kaplan_meier.png")

# Every visit then becomes a record, with markers that are smoothed from the past alone.
formula = "Surv(futime, death) ~ ns(day, df=3) + age + blup(log(bili)) + blup(albumin)"
cox = js.fit(formula, visits, js.PartlyConditional(js.Cox(), id="id", time="day"))
print("", cox, cox.markers["blup(log(bili))"], sep="\n\n")

test = cox.test_proportional_hazards()
print("", test, sep="\n")
test.plot(["age", "blup(log(bili))", "blup(albumin)"], save="figures/pbc_residuals.png")

# A marker says most about the near future, so let its effect fade.
fading = js.fit(formula.replace("blup(albumin)", "tt(blup(albumin))"), visits, cox.model)
fading.hazard_ratio(np.linspace(0, 3650, 200)).plot(save="figures/pbc_albumin.png")

# The logistic model aims at chosen horizons. It needs visits early enough to be followed past them.
horizons = [365, 1095]
model = js.PartlyConditional(js.Logistic(horizons), id="id", time="day")
logistic = js.fit(formula, visits[visits.day < 4000], model)

history = visits.loc[visits.id.isin([2, 4, 11]), ["id", "day", "age", "bili", "albumin"]]
for name, fit in {"Cox": cox, "Logistic": logistic}.items():
    print(f"\n{name}, from day 1460:", fit.predict(history, landmark=1460).risk(horizons))
cox.plot_patient(history, id=4, landmark=1460, horizon=1825, save="figures/pbc_patient.png")

# How well are the next two or four years predicted for new patients who are alive at each landmark?
options = {"folds": 5, "landmarks": [365, 730, 1460, 2190], "times": [730, 1460]}
scores = js.cross_validate(formula, visits, cox.model, **options)
print("", scores.pivot_table("estimate", "landmark", ["metric", "time"]).round(3), sep="\n")
js.plots.landmarks(scores, save="figures/pbc_validation.png")
print("\nThe figures are in figures/")

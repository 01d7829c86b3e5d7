"""Four kinds of model for the colon trial, scored on the same cross-validation folds."""

import jaxsurv as js

colon = js.datasets.load("colon")
formula = "Surv(time, status) ~ rx + age + log1p(nodes) + differ + adhere"
models = {
    "Kaplan-Meier": {"model": js.KaplanMeier(), "formula": "Surv(time, status) ~ 1"},
    "Weibull": js.Parametric(js.Weibull),
    "Cox": js.Cox(),
    "MTLR": js.MTLR(cuts=10),
}
scores = js.cross_validate(formula, colon, models, folds=10, times=[1825], seed=1)
by_fold = scores.pivot_table("estimate", ["metric", "fold"], "model")[list(models)]
print("Means over 10 folds; the AUC and the Brier scores run to 5 years")
print(by_fold.groupby("metric").mean().round(4), end="\n\n")

# Two models on the same new rows are compared by a paired difference.
train, test = colon.iloc[::2], colon.iloc[1::2]
cox, mtlr = (js.fit(formula, train, models[name]) for name in ("Cox", "MTLR"))
y = js.Surv(test["time"], test["status"])
first, second = (js.metrics.brier(y, fit.predict(test), [730, 1825]) for fit in (cox, mtlr))
print("Cox less MTLR:", first.difference(second))
js.metrics.calibration(y, cox.predict(test), 1825, bins=5).plot(save="figures/calibration.png")
js.metrics.roc(y, cox.predict(test), 1825).plot(save="figures/roc.png")

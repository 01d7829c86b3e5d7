"""A fit of every kind, and what is asked of each before and after saving."""

import numpy as np

import jaxsurv as js
from tests.support import WEIBULL, pbc, table

LUNG, VISITS = table("lung").fillna({"inst": 0, "ph.ecog": 1}), pbc()[:700]
FORMULA, CURVES = "Surv(time, event) ~ age + sex", "Surv(time, event) ~ sex"
QUICK = {"draws": 400, "progress": False, "target_accept": 0.95}


def of_visits(terms, model):
    whole = js.PartlyConditional(model, id="id", time="day")
    return js.fit(f"Surv(futime, death) ~ {terms}", VISITS, whole)


FITS = {
    "spline": lambda: js.fit(
        "Surv(time, event == 1) ~ ns(age, df=2) + C(sex) + I(-log(age) < -4)",
        LUNG,
        js.Parametric(js.RoystonParmar, knots=1),
        ancillary={"gamma1": "sex"},
    ),
    "posterior": lambda: js.sample(FORMULA, LUNG, WEIBULL, **QUICK),
    "bootstrap": lambda: js.bootstrap(js.fit(FORMULA, LUNG, WEIBULL), 20),
    "cox": lambda: js.fit("Surv(time, event) ~ mo(ph.ecog) + strata(sex)", LUNG, js.Cox()),
    "cox in time": lambda: js.fit(f"{FORMULA} + tt(sex, df=1) + cluster(inst)", LUNG, js.Cox()),
    "cox posterior": lambda: js.sample(FORMULA, LUNG, js.Cox(), **QUICK),
    "cox bootstrap": lambda: js.bootstrap(js.fit(FORMULA, LUNG, js.Cox()), 20),
    "kaplan-meier": lambda: js.fit(CURVES, LUNG, js.KaplanMeier()),
    "kaplan-meier bootstrap": lambda: js.bootstrap(js.fit(CURVES, LUNG, js.KaplanMeier()), 20),
    "mtlr": lambda: js.fit(FORMULA, LUNG, js.MTLR(4)),
    "mtlr posterior": lambda: js.sample(FORMULA, LUNG, js.MTLR(4), **QUICK),
    "neural mtlr": lambda: js.fit(FORMULA, LUNG, js.MTLR(4, encoder=js.MLP((8,)))),
    "visits": lambda: of_visits("years + blup(log_bili) + blup_slope(log_bili)", js.Cox()),
    "logistic": lambda: of_visits("day + log_bili", js.Logistic([200, 365])),
}


def rows_for(name):
    return VISITS if name in ("visits", "logistic") else LUNG


def answers(name, fit):
    data, times = rows_for(name)[:12], [200, 365]
    curves = [fit.predict(data), fit.marginal(data)]
    curves += [fit.predict(data, landmark=500)] if data.columns[0] == VISITS.columns[0] else []
    estimates = [each.risk(times) for each in curves]
    if "cox" in name or "kaplan" in name:
        estimates += [curves[0].hazard(times), curves[0].rmst(365)]
    return {
        "printed": repr(fit),
        "values": np.concatenate([*(e.value.ravel() for e in estimates), curves[0].crank]),
        "errors": np.concatenate([e.std_error.ravel() for e in estimates]),
    }

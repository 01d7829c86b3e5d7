"""A neural MTLR from start to finish, on outcomes whose risk is not linear in the features."""

import numpy as np
import optax
import pandas as pd

import jaxsurv as js

# Risk is lowest at a middling dose, and two markers matter only together.
rng = np.random.default_rng(1)
data = pd.DataFrame(rng.normal(size=(6000, 4)), columns=["dose", "marker_a", "marker_b", "noise"])
scale = 900 * np.exp(0.5 * data.marker_a * data.marker_b - 0.3 * data.dose**2)
life, censoring = scale * rng.weibull(1.8, len(data)), rng.uniform(200, 3000, len(data))
data = data.assign(days=np.minimum(life, censoring), died=life <= censoring)
train, validation, test = data[:4000], data[4000:5000], data[5000:]

formula = "Surv(days, died) ~ dose + marker_a + marker_b + noise"
model = js.MTLR(
    cuts=20,
    encoder=js.MLP(hidden=(64, 32), activation="relu", dropout=0.1),
    training=js.Training(epochs=300, batch_size=128, patience=15, seed=1),
)
neural = js.fit(formula, train, model, validation=validation, optimizer=optax.adam(2e-3))
linear = js.fit(formula, train, js.MTLR(cuts=20))
print(neural, linear, sep="\n\n")
neural.plot_history(save="figures/mtlr_losses.png")

# The test rows are used once, after every choice has been made.
print("\nOn the test rows:")
print(pd.DataFrame({"neural": neural.evaluate(test), "linear": linear.evaluate(test)}).round(3))

patients = neural.predict(test.head(4))
print("", patients.median().to_frame()[["row", "estimate", "extrapolated"]].round(), sep="\n")
patients.survival(np.linspace(0, 1500, 200)).plot(save="figures/mtlr_patients.png")
print("\nThe figures are in figures/")

"""Training neural MTLR models."""

import pickle

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxsurv as js
from tests.support import curved

(X, Y), TEST = curved(0, 3000), curved(1, 2000)
ADAM = optax.adam(5e-3)


def neural(encoder=None, **training):
    return js.MTLR(
        10, encoder=encoder or js.MLP(), training=js.Training(**{"epochs": 25} | training)
    )


def as_table(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(time=y.time, event=y.event)


@pytest.fixture(scope="module")
def linear():
    return js.fit("Surv(time, event) ~ .", as_table(X, Y), js.MTLR(10)).evaluate(as_table(*TEST))


def test_the_default_network_beats_the_linear_model_on_a_curved_signal(linear):
    fit = js.fit("Surv(time, event) ~ .", as_table(X * 1e4 + 1e5, Y), js.MTLR(10, encoder=js.MLP()))
    test = as_table(TEST[0] * 1e4 + 1e5, TEST[1])
    scores = pickle.loads(pickle.dumps(fit)).evaluate(test)
    assert scores.loss < linear.loss - 0.25 and scores.concordance > linear.concordance + 0.2
    assert scores.integrated_brier < 0.7 * linear.integrated_brier
    survival = fit.predict(test[:3]).survival([0.5, 1])
    assert np.isnan(survival.std_error).all() and not survival.plot().collections
    assert_allclose(
        fit.marginal(test[:3]).survival([0.5, 1]).value[0], survival.value.mean(0), 1e-5
    )
    plt.close("all")


def test_early_stopping_restores_the_best_weights():
    trained = js.train(
        neural(epochs=200, patience=4), X[:200], Y[:200], validation=TEST, optimizer=ADAM
    )
    losses = trained.history.validation
    assert trained.best_epoch == losses.idxmin() == len(losses) - 4
    assert_allclose(trained.evaluate(*TEST).loss, losses.min(), rtol=1e-5)
    axes = trained.plot_history()
    assert_allclose(axes.lines[1].get_ydata(), losses)
    assert axes.lines[2].get_xdata()[0] == trained.best_epoch
    plt.close("all")


def test_a_seed_fixes_the_result_and_progress_is_shown_on_request(capsys):
    runs = [js.train(neural(epochs=3, seed=seed), X, Y, progress=seed == 2) for seed in (1, 1, 2)]
    assert_array_equal(runs[0].params["weights"], runs[1].params["weights"])
    assert not np.array_equal(runs[0].params["weights"], runs[2].params["weights"])
    assert "validation=" in capsys.readouterr().err


def test_batches_from_an_iterator_train_as_arrays_do(linear):
    def batches(x=X, y=Y):
        return ((x[i : i + 700], y[i : i + 700]) for i in range(0, len(y), 700))

    streamed = js.train(neural(), batches, validation=lambda: batches(*TEST))
    whole = js.train(neural(), X, Y, validation=TEST)
    for name in ("cuts", "centre", "scale"):
        assert_allclose(streamed.params[name], whole.params[name], rtol=1e-6)
    assert_allclose(streamed.evaluate(*TEST), whole.evaluate(*TEST), atol=0.02)
    assert_allclose(streamed.evaluate(*TEST).loss, streamed.history.validation.min(), rtol=1e-5)
    assert streamed.evaluate(*TEST).loss < linear.loss - 0.2
    with pytest.raises(TypeError, match="returns a new iterator"):
        js.train(neural(), batches())


def test_a_flax_encoder_of_images_with_dropout(linear):
    class Network(nn.Module):
        @nn.compact
        def __call__(self, images, training):
            hidden = nn.relu(nn.Conv(32, (2, 2), padding="VALID")(images))
            return nn.Dropout(0.1, deterministic=not training)(hidden)

    def apply(params, images, key):
        return Network().apply(params, images, key is not None, rngs=None if key is None else key)

    images, test = X.reshape(-1, 2, 2, 1), TEST[0].reshape(-1, 2, 2, 1)
    first = Network().init(jax.random.key(0), images[:1], False)
    trained = js.train(neural((apply, first)), images, Y, optimizer=ADAM)
    assert trained.evaluate(test, TEST[1]).loss < linear.loss - 0.2
    before, after = (p["params"]["Conv_0"]["kernel"] for p in (first, trained.encoder_params))
    assert np.abs(after - before).max() > 0.1


def test_an_equinox_encoder_of_a_dict_with_integers(linear):
    def apply(model, inputs):
        return jax.vmap(model)(inputs["x"]) + 0 * inputs["site"][:, None]

    network = eqx.nn.MLP(4, 16, 32, 1, final_activation=jax.nn.tanh, key=jax.random.key(0))
    inputs, test = ({"x": x, "site": np.arange(len(x))} for x in (X, TEST[0]))
    trained = js.train(neural((apply, network)), inputs, Y, optimizer=ADAM)
    assert trained.evaluate(test, TEST[1]).loss < linear.loss - 0.2
    assert isinstance(trained.encoder_params, eqx.nn.MLP)


def test_with_fixed_features_training_reaches_the_linear_fit():
    x, weights = np.c_[X[:, 0] * X[:, 1], X[:, 2] ** 2], 1 + np.arange(3000) % 2
    training = js.Training(epochs=600, batch_size=3000, validation=0)
    options = {"cuts": [0.3, 0.6, 1], "l2": 0.05, "smoothness": 0.1, "standardize": False}
    model = js.MTLR(**options, encoder=(lambda _, x: x, None), training=training)
    trained = js.train(model, x, Y, weights=weights, optimizer=optax.adam(0.02))
    wanted = js.maximize(js.MTLR(**options), x, Y, weights=weights)
    assert_allclose(trained.params["weights"], wanted.params["weights"], atol=1e-3)


def test_subjects_are_held_out_whole():
    # A network can only learn these outcomes by heart, which a shared subject would reward.
    x, (_, y), subject = X[:150], curved(5, 150), np.arange(150).repeat(8)
    model = js.PartlyConditional(neural(epochs=60, patience=None))
    visits = js.Visits(x[subject], subject, np.zeros(1200))
    losses = js.train(model, visits, y[subject], optimizer=ADAM).history
    assert losses.validation.iloc[-1] > losses.validation.iloc[0] > losses.training.iloc[-1] + 0.5


def test_a_loss_that_turns_nan_and_bad_inputs_are_named():
    with pytest.raises(js.FitError, match=r"NaN or infinite in epoch 1.*logarithm"):
        js.train(neural((lambda _, x: jnp.log(x), None)), X, Y)
    with pytest.raises(ValueError, match="In batch 2: `x` is missing or infinite in row 3"):
        js.train(neural(), [(X, Y), (np.where(X[2, 1] == X, np.nan, X), Y)])
    with pytest.raises(TypeError, match=r"js\.train"):
        js.maximize(neural(), X, Y)
    with pytest.raises(ValueError, match="a row for each"):
        js.train(neural((lambda _, x: x.sum(), None)), X, Y)

"""Each job as one would first write it in JAX."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax
from numpyro.distributions import Normal
from numpyro.infer import MCMC, NUTS


def log_likelihood(theta, x, time, event):
    """Of a Weibull model; `theta` is the intercept, the coefficients and the log shape."""
    z = jnp.exp(theta[-1]) * (jnp.log(time) - theta[0] - x @ theta[1:-1])
    return jnp.sum(event * (theta[-1] + z - jnp.log(time)) - jnp.exp(z))


def fit(x, time, event):
    """The coefficients and their standard errors, by L-BFGS."""

    def loss(theta):
        return -log_likelihood(theta, x, time, event) / len(time)

    def step(now):
        theta, state, _, count = now
        value, slope = optax.value_and_grad_from_state(loss)(theta, state=state)
        change, state = solver.update(slope, state, theta, value=value, grad=slope, value_fn=loss)
        return theta + change, state, jnp.abs(slope).max(), count + 1

    solver, start = optax.lbfgs(), jnp.zeros(x.shape[1] + 2)
    tolerance = jnp.finfo(start.dtype).eps ** 0.45
    first = (start, solver.init(start), jnp.inf, 0)
    theta = jax.lax.while_loop(lambda now: (now[2] > tolerance) & (now[3] < 100), step, first)[0]
    variances = jnp.diag(jnp.linalg.inv(jax.hessian(loss)(theta))) / len(time)
    return theta[1:-1], jnp.sqrt(variances[1:-1])


def chains(key, x, time, event, count, draws):
    """Chains x draws of the coefficients."""

    def model():
        theta = numpyro.sample("theta", Normal(0, 2.5).expand([x.shape[1] + 2]))
        numpyro.factor("survival", log_likelihood(theta, x, time, event))

    kernel = NUTS(model, init_strategy=numpyro.infer.init_to_uniform(radius=0.2))
    options = {"num_chains": count, "chain_method": "vectorized", "progress_bar": False}
    sampler = MCMC(kernel, num_warmup=draws, num_samples=draws, **options)
    sampler.run(key)
    return sampler.get_samples(group_by_chain=True)["theta"][..., 1:-1]


def marginal(params, x, times):
    """Draws x times of the survival curve that is averaged over the rows."""

    def one(draw):
        eta = draw["intercept"] + x @ draw["coef"]
        z = jnp.exp(draw["shape:intercept"]) * (jnp.log(times) - eta[:, None])
        return jnp.exp(-jnp.exp(z)).mean(axis=0)

    return jax.vmap(one)(params)


def neural_mtlr(x, time, event, cuts, hidden, epochs, batch_size):
    """A function that trains a network with a compiled step, and returns its last epoch's loss."""
    interval, optimizer = np.searchsorted(cuts, time, "right"), optax.adam(1e-3)
    sizes, rng = [x.shape[1], *hidden, len(cuts)], np.random.default_rng(0)

    def loss(layers, x, interval, event):
        for weights, bias in layers[:-1]:
            x = jax.nn.relu(x @ weights + bias)
        scores = x @ layers[-1][0] + layers[-1][1]
        logits = jnp.pad(jnp.cumsum(scores[:, ::-1], axis=1)[:, ::-1], ((0, 0), (0, 1)))
        place = jnp.arange(len(cuts) + 1) - interval[:, None]
        possible = jnp.where(event[:, None], place == 0, place >= 0)
        return -jax.nn.logsumexp(jax.nn.log_softmax(logits), axis=1, where=possible).mean()

    @jax.jit
    def step(layers, state, *batch):
        value, slope = jax.value_and_grad(loss)(layers, *batch)
        change, state = optimizer.update(slope, state)
        return optax.apply_updates(layers, change), state, value

    def train():
        layers = [(rng.normal(size=(m, n)) / m, np.zeros(n)) for m, n in pairwise(sizes)]
        layers = jax.tree.map(lambda a: a.astype(x.dtype), layers)
        state = optimizer.init(layers)
        for _ in range(epochs):
            values = []
            for rows in rng.permutation(len(x)).reshape(-1, batch_size):
                layers, state, value = step(layers, state, x[rows], interval[rows], event[rows])
                values.append(value)
        return np.mean(jax.device_get(values))

    return train

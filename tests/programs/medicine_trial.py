"""A trial with censored survival times and an ordinal pain score, read from a DataFrame."""

import numpy as np
import pandas as pd
from scipy import stats

rng = np.random.default_rng(0)
trial = pd.DataFrame({"dose": rng.uniform(size=30), "months": 10 * rng.weibull(1.5, 30)})
trial["died"], trial["pain"] = rng.random(30) < 0.7, rng.integers(0, 3, 30)


def loss(params):
    shape, baseline, effect, relief, low, gap, spread = params
    survival = stats.weibull_min(shape, scale=np.exp(baseline + effect * trial["dose"]))
    total = np.where(trial["died"], survival.logpdf(trial["months"]), survival.logsf(trial["months"])).sum()
    cuts = np.array([-np.inf, low, low + gap, np.inf])
    latent, pain = relief * trial["dose"], trial["pain"].to_numpy()
    chances = stats.norm.cdf(cuts[pain + 1], latent, spread) - stats.norm.cdf(cuts[pain], latent, spread)
    prior = stats.laplace.logpdf(params[2:4]).sum() + stats.halfcauchy.logpdf(spread)
    return -(total + np.log(chances).sum() + prior)


x0 = np.array([1.3, 2.2, 0.2, -0.3, -0.5, 0.9, 1.1])
NOT_COMPILED = "is a DataFrame"

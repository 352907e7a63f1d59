"""Fit lifelines' parametric models. `save FILE` keeps the results, and `compare FILE` checks them against those."""

import sys

import lifelines
import numpy as np
from lifelines.datasets import load_rossi, load_waltons

import autograd

action, path = sys.argv[1:]
assert hasattr(autograd, "Tensor") == (action == "compare"), "save with HIPS autograd, and compare with deltagrad"
rossi, waltons = load_rossi()[["week", "arrest", "fin", "age", "prio"]], load_waltons()
fits = [
    lifelines.WeibullFitter().fit(waltons["T"], waltons["E"]),
    lifelines.LogNormalFitter().fit(waltons["T"], waltons["E"]),
    lifelines.GeneralizedGammaFitter().fit(waltons["T"], waltons["E"]),
    lifelines.WeibullAFTFitter().fit(rossi, "week", "arrest"),
    lifelines.LogNormalAFTFitter().fit(rossi, "week", "arrest"),
]
found = {type(fit).__name__: fit.summary[["coef", "se(coef)"]].to_numpy() for fit in fits}
found |= {f"{type(fit).__name__} band": fit.confidence_interval_.to_numpy() for fit in fits[:3]}
if action == "save":
    np.savez(path, **found)
else:
    for name, expected in np.load(path).items():
        print(f"{name}: differs by {np.abs(found[name] / expected - 1).max():.0e}")
        np.testing.assert_allclose(found[name], expected, rtol=1e-4, equal_nan=False)

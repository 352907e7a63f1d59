"""Hydrology: fit a soil store and a unit hydrograph to a gauge record that has gaps."""

import numpy as np

rng = np.random.default_rng(3)
rain = rng.gamma(0.5, 6, 40)
gauge = np.convolve(rain, [0.1, 0.3, 0.15])[:40]
gauge[[7, 8, 23]] = np.nan
week = np.arange(40) // 7


def discharge(capacity, leak, lag):
    soil, runoff = np.full(len(rain) + 1, 0.3 * capacity), np.zeros(len(rain))
    for day, p in enumerate(rain):
        runoff[day] = p * np.clip(soil[day] / capacity, 0, 1) ** 2
        soil[day + 1] = (1 - leak) * soil[day] + p - runoff[day]
    t = np.arange(1.0, 7)
    hydrograph = t * np.exp(-t / lag)
    hydrograph /= np.trapezoid(hydrograph, t)
    return np.convolve(runoff, hydrograph)[: len(rain)] + leak * soil[1:]


def loss(params):
    error = discharge(*params) - gauge
    weekly = np.bincount(week, weights=np.nan_to_num(error))
    return np.nanmean(error**2) / np.nanvar(gauge) + 0.01 * np.mean(weekly**2)


x0 = np.array([30.0, 0.05, 1.2])

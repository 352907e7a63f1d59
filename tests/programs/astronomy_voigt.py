"""A Voigt line seen through an Airy pattern, on a continuum that is projected out by linear least squares."""

import numpy as np
from scipy import special, stats

wavelength = np.linspace(-3, 3, 41)
flux = 1 + 0.05 * wavelength - 0.6 / (1 + 4 * wavelength**2) + 0.01 * np.random.default_rng(0).normal(size=41)


def loss(params):
    centre, sigma, gamma, aperture = params
    z = (wavelength - centre + 1j * gamma) / (sigma * np.sqrt(2))
    line = np.real(special.wofz(z)) / (sigma * np.sqrt(2 * np.pi))
    u = aperture * (np.abs(np.subtract.outer(wavelength, wavelength)) + 1e-3)
    blur = (2 * special.j1(u) / u) ** 2
    design = np.column_stack([blur @ line / blur.sum(axis=1), np.ones_like(wavelength), wavelength])
    coefficients, *_ = np.linalg.lstsq(design, flux, rcond=None)
    residuals = flux - design @ coefficients
    tilt = np.polyfit(wavelength, residuals, 3)[0]
    return -stats.t.logpdf(residuals, df=4, scale=0.02).sum() + 1e4 * tilt**2


x0 = np.array([0.1, 0.3, 0.4, 9.0])

"""Optics: recover a lens's aberrations from the image of a star."""

import numpy as np
from numpy.fft import fft2, fftshift, ifftshift

N = 16


def psf(coefficients):
    x, y = np.meshgrid(np.linspace(-1.5, 1.5, N), np.linspace(-1.5, 1.5, N))
    rho, theta = np.hypot(x, y), np.arctan2(y, x)
    modes = np.array([2 * rho**2 - 1, rho**2 * np.cos(2 * theta), (3 * rho**3 - 2 * rho) * np.sin(theta)])
    phase = np.tensordot(np.asarray(coefficients, dtype=float), modes, axes=1)
    pupil = np.zeros((N, N), dtype=complex)
    inside = rho <= 1
    pupil[inside] = np.exp(1j * phase[inside])
    field = fftshift(fft2(ifftshift(np.pad(pupil, N // 2))))
    intensity = field.real**2 + field.imag**2
    intensity /= intensity.sum()
    return intensity


star = psf([0.5, -0.3, 0.2])


def loss(params):
    return 1e3 * np.sum((psf(params) - star) ** 2)


x0 = np.array([0.3, -0.1, 0.4])

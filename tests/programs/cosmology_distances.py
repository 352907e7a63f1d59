"""The density of matter and Hubble's constant from the brightness of supernovae."""

import numpy as np
from scipy.integrate import quad

NOT_COMPILED = "a solver needs"
redshifts, moduli = np.array([0.1, 0.5, 1.2]), np.array([38.3, 42.3, 44.6])


def loss(params):
    matter, hubble = params
    comoving = [quad(lambda z: (matter * (1 + z) ** 3 + 1 - matter) ** -0.5, 0, end)[0] for end in redshifts]
    megaparsecs = 299792.458 / hubble * (1 + redshifts) * np.array(comoving)
    return np.sum((5 * np.log10(megaparsecs) + 25 - moduli) ** 2)


x0 = np.array([0.25, 66])

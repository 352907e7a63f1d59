"""scipy.spatial, with our `distance`."""

import scipy.spatial

from ..common import names_of
from . import distance as distance

__all__, __getattr__, __dir__ = names_of(scipy.spatial)

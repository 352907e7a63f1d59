"""scipy.spatial, with our `distance` and `transform`."""

import scipy.spatial

from ..common import names_of
from . import distance as distance
from . import transform as transform

__all__, __getattr__, __dir__ = names_of(scipy.spatial)

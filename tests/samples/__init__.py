"""One table of samples drives the tests of every operation. Run on ndarrays, a sample is NumPy's own answer."""

from importlib import import_module
from pkgutil import iter_modules

from .table import SAMPLES as SAMPLES

for family in iter_modules(__path__):
    import_module(f".{family.name}", __name__)

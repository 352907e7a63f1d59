"""SciPy, with derivatives for more of its functions. Every other name is SciPy's own."""

from importlib import import_module
from typing import Any

import scipy

from ..hips import Aliases

_OURS = {"common", "flows", "integrate", "linalg", "optimize", "special", "stats", "stats.distribution"}
_OURS |= {"sparse", "sparse.linalg", "sparse.matrix"}
_OURS |= {"ndimage", "signal", "spatial", "spatial.distance", "spatial.transform"}
Aliases(lambda name: name if name.startswith("scipy.") and name.removeprefix("scipy.") not in _OURS else None)


def __getattr__(name: str) -> Any:
    return import_module(f"{__name__}.{name}") if name in _OURS else getattr(scipy, name)

"""SciPy, with derivatives for more of its functions. Every other name is SciPy's own."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import scipy

_OURS = {"common", "flows", "integrate", "linalg", "optimize", "special", "stats", "stats.distribution"}
_OURS |= {"sparse", "sparse.linalg", "sparse.matrix"}
_OURS |= {"ndimage", "signal", "spatial", "spatial.distance"}


class _SciPysOwn:
    """Imports autograd.scipy.x as scipy.x. It goes first, so files that another autograd left here are not found."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(f"{__name__}.")
        return ModuleSpec(name, self) if not package and rest not in _OURS else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(module.__name__.removeprefix("autograd."))


sys.meta_path.insert(0, _SciPysOwn())


def __getattr__(name: str) -> Any:
    return import_module(f"{__name__}.{name}") if name in _OURS else getattr(scipy, name)

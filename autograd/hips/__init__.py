"""HIPS autograd's public names, on our own. Each module loads on use. docs/hips.md has the details."""

import re
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class Aliases:
    """Imports autograd.x as the module that `home_of` names. It goes first, so HIPS's leftover files are not found."""

    def __init__(self, home_of: Callable[[str], str | None]) -> None:
        self.home_of = home_of
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        home = name.startswith("autograd.") and self.home_of(name.removeprefix("autograd."))
        return ModuleSpec(name, self, loader_state=home) if home else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(vars(module)["__spec__"].loader_state)


@Aliases
def _home_of(name: str) -> str | None:
    if re.fullmatch(r"builtins|differential_operators|test_util|numpy\.numpy_(boxes|vjps)|misc(\.optimizers)?", name):
        return f"{__name__}.{'misc' if name.startswith('misc') else 'derivatives'}"
    if re.fullmatch(r"core|tracer|(wrap_)?util|misc\..*|numpy\.numpy_.*", name):
        raise ModuleNotFoundError(f"autograd.{name} is HIPS autograd's, not deltagrad's. Use a separate environment.")
    return None


def find(name: str) -> Any:
    if name[0] != "_" and name in (operators := import_module(".derivatives", __name__)).__all__:
        return getattr(operators, name)
    raise AttributeError(f"module 'autograd' has no attribute {name!r}")

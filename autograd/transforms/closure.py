"""Calling a function again in the backward pass, with what it took from outside as that was."""

from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

import numpy as np

from ..arrays.hooks import H, Hook, TraceError, tracing, using
from ..arrays.inputs import plain
from ..arrays.tensor import Tensor
from ..arrays.ties import share_sides
from ..arrays.views import base_of
from ..engine.modes import current
from .attach import Arrays
from .pullback import publish
from .tree import tree_map

_DIFFERS = "the function ran differently in the backward pass. Pass it what is random or changes as an argument"


class Closure(Hook):
    """Copies each Tensor from before its time when it is first touched. The `inputs` are those that need a gradient."""

    def __init__(self) -> None:
        super().__init__()
        self.trace, self.met, self.bases = tracing(), dict[int, object](), set[int]()
        self.inputs, self.constants = dict[int, Tensor](), dict[int, Tensor]()

    def stand_in(self, tensor: H) -> H:
        local = super().stand_in(tensor)
        if id(tensor) not in self.met and (self.is_outside(tensor) or id(tensor) in self.bases):
            self.met |= {id(tensor): tensor, id(local): local}
            self.bases.add(id(base_of(tensor)))  # which may look new once its view has been used
            copy = publish(local, True)  # type: ignore[arg-type]
            (self.inputs if copy.node.needs_grad else self.constants)[id(tensor)] = copy
        return local

    def replay(self, f: Callable[..., Any], inputs: Arrays, *args: Any) -> Any:
        """`f(*args)` on twins of the Tensors, so that what it does to them, as to running statistics, is not kept."""
        if self.trace and not any(getattr(block, "hook", None) is self.trace for block in current().blocks):
            raise TraceError(
                "the gradient of a root or a solver cannot leave vmap, scan or cond. Use a Python loop or if"
            )
        swap, values = _Swap(), self.constants | dict(zip(self.inputs, inputs, strict=True))
        swap.twins = {key: publish(x, True) for key, x in values.items()}
        for key, first in self.inputs.items():
            share_sides(first.node, swap.twins[key].node)
        args = tuple(publish(x, True) if isinstance(x, Tensor) else x for x in args)
        with using(hook=swap):
            return f(*args)


class _Swap(Hook):
    twins: dict[int, Any]

    def stand_in(self, tensor: H) -> H:
        tensor = self.twins.get(id(tensor), tensor)
        if self.is_outside(tensor) and tensor.node.needs_grad:
            raise RuntimeError(_DIFFERS)
        return super().stand_in(tensor)


def check_same(new: Arrays, old: Arrays) -> None:
    pairs = zip(plain(new), plain(old), strict=False)
    if len(new) != len(old) or not all(np.array_equal(a, b, equal_nan=True) for a, b in pairs):
        raise RuntimeError(_DIFFERS)


def frozen(tree: Any) -> Any:
    """With its arrays copied, and its functions cut loose from variables that a loop may go on to rebind."""
    return tree_map(lambda x: x.copy("K") if type(x) is np.ndarray else _loose(x, {}), tree)


def _loose(f: Any, twins: dict[int, Any]) -> Any:
    if id(f) in twins:
        return twins[id(f)]
    return function_twin(f, twins, _loose) if type(f) is FunctionType and f.__closure__ else f


def function_twin(f: FunctionType, twins: dict[int, Any], change: Callable[[Any, dict[int, Any]], Any]) -> FunctionType:
    """`f` with `change(x, twins)` for each x that it captures. It goes into `twins` first, as it may capture itself."""
    originals = f.__closure__ or ()
    cells = tuple(CellType() for _ in originals)
    twin = twins[id(f)] = FunctionType(f.__code__, f.__globals__, None, f.__defaults__, cells)
    twin.__kwdefaults__, twin.__dict__ = f.__kwdefaults__, f.__dict__
    for cell, original in zip(cells, originals, strict=True):
        try:
            captured = original.cell_contents
        except ValueError:  # the variable has no value yet
            continue
        cell.cell_contents = change(captured, twins)
    return twin

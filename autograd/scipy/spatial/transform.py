"""scipy.spatial.transform. SciPy's Rotation takes arrays of one kind, and ours lets plain ones meet Tensors."""

from functools import wraps
from inspect import isfunction
from typing import Any

import scipy.spatial.transform as theirs

from ...array_api import as_tensor
from ...arrays.inputs import as_operand, holds_operands
from ...transforms.tree import leaves, tree_map
from ..common import names_of

__all__, __getattr__, __dir__ = names_of(theirs)
_Theirs = theirs.Rotation


def _lifted(x: Any) -> Any:
    return _Theirs(as_tensor(_Theirs.as_quat(x)), normalize=False) if isinstance(x, _Theirs) else as_tensor(x)


def _mixing(method: Any) -> Any:
    @wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        if holds_operands([getattr(x, "_quat", x) for x in leaves((args, kwargs))]):
            args, kwargs = tree_map(_lifted, ([as_operand(x) if holds_operands([x]) else x for x in args], kwargs))
        for x in leaves(result := method(*args, **kwargs)):
            if type(x) is _Theirs:
                x.__class__ = Rotation
        return result

    return staticmethod(call) if isinstance(method, staticmethod) else call


if isfunction(_Theirs.__mul__):  # from SciPy 1.17
    _names = [name for name in vars(_Theirs) if name[0] != "_" or name in ("__mul__", "__pow__", "__getitem__")]
    Rotation = type("Rotation", (_Theirs,), {k: _mixing(x) for k in _names if callable(x := vars(_Theirs)[k])})

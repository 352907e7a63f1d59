"""Inside a transform a Tensor stands for a NumPy value, so it answers each question as that would, or raises."""

from abc import ABCMeta
from types import FrameType
from typing import Any

import numpy as np

from .caller import NOT_THE_USERS, OUR_PACKAGES, package_of
from .hooks import transforming
from .views import layout_of

_PYTORCHS = {"clone": "t.copy()", "float": "t.astype(np.float32)", "numel": "t.size", "permute": "t.transpose(...)"}
_PYTORCHS |= {"to": "t.astype(dtype), as there are no devices", "unsqueeze": "np.expand_dims(t, axis)"}
_ONLY_ASK = {"is_integer"}


def is_parameter(tensor: Any) -> bool:
    """Which is a Tensor to the program too."""
    return type(tensor).__module__ != f"{__package__}.tensor" or (tensor.node.needs_grad and tensor.node.op is None)


def class_of(tensor: Any, asker: FrameType) -> type:
    """What `isinstance` goes by, besides the real type. Our own code gets the truth."""
    abstract = asker.f_locals["cls"] if asker.f_code is ABCMeta.__instancecheck__.__code__ else None
    module = (asker.f_back or asker if abstract else asker).f_globals.get("__name__")
    if is_parameter(tensor) or package_of(module) in OUR_PACKAGES:
        return type(tensor)
    kind = type(layout_of(tensor))
    is_users = package_of(module) not in NOT_THE_USERS
    if abstract and is_users and issubclass(type(tensor), abstract) and not issubclass(kind, abstract):
        raise TypeError(f"inside grad, isinstance(x, {abstract.__name__}) would be true of any x. Test np.ndim(x)")
    return kind


def hash_of(tensor: Any) -> int:
    if is_parameter(tensor):
        return id(tensor) >> 4
    if isinstance(layout_of(tensor), np.ndarray):
        raise TypeError("unhashable type: inside grad, this Tensor stands for an ndarray")
    cure = "Compute without the cache, or for a look-up use t.detach()"
    return hash(tensor._leave("A Tensor was used as a key inside grad", cure))


def _lacking(name: str) -> property:
    def get(tensor: Any) -> Any:
        if name in _PYTORCHS:
            raise AttributeError(f"a Tensor has NumPy's methods, and .{name}() is PyTorch's; write {_PYTORCHS[name]}")
        if not (transforming() and hasattr(layout_of(tensor), name)):
            raise AttributeError(f"'Tensor' object has no attribute {name!r}")
        if name not in _ONLY_ASK:  # an AttributeError would make hasattr false
            raise TypeError(f".{name} is not supported inside grad. For the values alone, write t.numpy().{name}")
        return getattr(tensor._concrete(f".{name}"), name)

    return property(get)


def add_lacking(kind: type) -> None:
    """Give the class an answer for each attribute of NumPy's that it lacks, and for PyTorch's commonest."""
    for name in {*dir(np.ndarray), *dir(np.float64), *_PYTORCHS} - {*dir(kind)}:
        if not name.startswith("_"):
            setattr(kind, name, _lacking(name))

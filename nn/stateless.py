"""A model as a function of its parameters."""

import copy
from collections.abc import Mapping
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from numpy.typing import ArrayLike

from autograd import Tensor
from autograd.extend import function_twin, leaves_of

from .activations import Output
from .contents import entries, members
from .module import Module
from .parameters import Inventory
from .snapshot import attributes


def functional_call(model: Module, params: Mapping[str, ArrayLike], *args: object, **kwargs: object) -> Output:
    """`model(*args)` with the Tensors named in `params` replaced, for `grad`. The model keeps its own."""
    tensors = Inventory(model).tensors
    swaps: dict[int, object] = {}
    for path, new in params.items():
        if path not in tensors:
            raise ValueError(f"the model has no Tensor named {path!r}; it has {list(tensors)}")
        new = new if isinstance(new, Tensor) else Tensor(new)
        if new.shape != tensors[path].shape:
            raise ValueError(f"{path} has shape {new.shape} in params, and {tensors[path].shape} in the model")
        swaps[id(tensors[path])] = new if new.dtype.kind == "f" else new.astype(tensors[path].dtype)
    replaced = {id(tensors[path]): path for path in params}
    given = {id(x) for x in (*swaps.values(), *args, *kwargs.values())}
    result, used = leaves_of(lambda: _swapped(model, swaps)(*args, **kwargs))
    for tensor in used:
        if id(tensor) in replaced and id(tensor) not in given:
            raise ValueError(
                f"the model reaches {replaced[id(tensor)]} from outside itself, as through a global, where "
                "functional_call cannot replace it. Use it through the module's attributes"
            )
    return result


def _swapped(item: object, swaps: dict[int, object]) -> Any:
    """A shallow twin of all that holds Tensors, with the swaps made."""
    twin: Any
    if id(item) in swaps:
        return swaps[id(item)]
    if isinstance(item, tuple):
        return getattr(item, "_make", tuple)([_swapped(x, swaps) for x in item])
    if members(item) is not None:
        twin = swaps[id(item)] = copy.copy(item)
        for key, member in entries(item) or ():
            twin[key] = _swapped(member, swaps)
        for name, member in attributes(item).items():
            object.__setattr__(twin, name, _swapped(member, swaps))
        return twin
    if isinstance(item, MethodType):
        return MethodType(item.__func__, _swapped(item.__self__, swaps))
    if isinstance(item, partial):
        return partial(*_swapped((item.func, *item.args), swaps), **_swapped(item.keywords, swaps))
    if isinstance(item, FunctionType) and item.__closure__:  # such as `lambda x: x + self.inner(x)`
        return function_twin(item, swaps, _swapped)
    return item

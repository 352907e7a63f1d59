"""Which of a model's Tensors are its parameters and its state, and setting them all or none."""

from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from autograd import Tensor
from autograd.extend import assign, is_leaf, stored

from .contents import Holder, hidden, join, members, walk
from .snapshot import Snapshot


class Parameter(Tensor):
    """A Tensor that a model learns. `p.requires_grad = False` freezes it."""

    __slots__ = ()

    def __init__(
        self, data: ArrayLike, requires_grad: bool = True, *, dtype: DTypeLike | None = None, name: str | None = None
    ) -> None:
        super().__init__(stored(data), requires_grad, dtype=dtype, name=name)


def is_learnt(item: object) -> bool:
    return isinstance(item, Parameter) or (isinstance(item, Tensor) and item.requires_grad and is_leaf(item))


def not_a_parameter(path: str) -> TypeError:
    return TypeError(
        f"{path} is computed from a parameter or put in place of one, so it would not be trained. Wrap the values, as "
        "in nn.Parameter(0.1 * w), or set the parameter's .data; inside grad, use nn.functional_call"
    )


class Inventory:
    """A model's Tensors, each under every path that leads to it."""

    def __init__(self, model: Holder) -> None:
        self.items = list(walk(model))
        self.parameters: dict[str, Tensor] = {}
        self.declared: dict[str, Tensor] = {}  # the parameters, and the buffers that the constructors made
        self.tensors: dict[str, Tensor] = {}  # those, and the other Tensors that have no graph
        learnt: dict[str, Tensor] = {}
        buffers: set[str] = set()
        present = {id(item) for _, item in self.items}
        for path, item in self.items:
            if isinstance(item, Holder):
                learnt |= {join(path, key): p for key, p in item._learnt}
                buffers |= {join(path, key) for key in item._buffers}
            elif isinstance(item, Tensor) and self.tensors.get(path, item) is not item:
                raise ValueError(f"two Tensors have the path {path}, so one would not be saved; rename a key")
            elif isinstance(item, Tensor) and (is_learnt(item) or any(item is p for p in learnt.values())):
                self.parameters[path] = self.declared[path] = self.tensors[path] = item
            elif path in learnt and id(learnt[path]) not in present:
                raise not_a_parameter(path)
            elif isinstance(item, Tensor) and path in buffers:
                self.declared[path] = self.tensors[path] = item
            elif isinstance(item, Tensor) and is_leaf(item):
                self.tensors[path] = item

    def added(self) -> list[str]:
        """The paths of the plain Tensors that need a gradient, and that no constructor made."""
        made = {id(p) for _, item in self.items if isinstance(item, Holder) for _, p in item._learnt}
        return [path for path, p in self.parameters.items() if not (isinstance(p, Parameter) or id(p) in made)]

    def complete(self) -> Self:
        """Raise if the model holds a parameter where no path leads."""
        known = {id(item) for _, item in self.items}
        for path, item in self.items:
            is_opaque = not isinstance(item, Tensor) and members(item) is None
            if is_opaque and any(is_learnt(x) and x.requires_grad for x in hidden(item, known)):
                raise TypeError(
                    f"the {type(item).__name__} at {path} holds a parameter that would be neither trained nor saved. "
                    "Keep it in an attribute, a list or a dict too; or, if it is not this model's, freeze it"
                )
        return self


def fill(tensors: Mapping[str, Tensor], state: Mapping[str, ArrayLike], needed: Iterable[str]) -> None:
    """Set all Tensors from their entries, or none. Tied weights may use any of their paths."""
    given = {id(tensors[path]) for path in state if path in tensors}
    missing = [path for path in needed if id(tensors[path]) not in given]
    unexpected = [path for path in state if path not in tensors]
    if missing or unexpected:
        raise ValueError(
            f"the state does not fit the model: it lacks {missing or 'nothing'}, "
            f"and the model has no place for {unexpected or 'nothing else'}. Build the model as it was saved"
        )
    arrays: dict[int, np.ndarray] = {}
    with Snapshot(tensors.values()):
        for path, entry in state.items():
            array = _conform(path, np.asarray(stored(entry)), tensors[path])
            if not np.array_equal(arrays.setdefault(id(tensors[path]), array), array, equal_nan=True):
                raise ValueError(f"{path} is tied to another weight in the model, and differs from it in the state")
            assign(tensors[path], array)


def _conform(path: str, array: np.ndarray, tensor: Tensor) -> np.ndarray:
    """A copy of a saved array in the dtype of the Tensor that it is for."""
    if array.shape != tensor.shape:
        raise ValueError(f"{path} has shape {array.shape} in the state, and {tensor.shape} in the model")
    with np.errstate(over="ignore"):
        cast = array.astype(tensor.dtype, order="C", casting="same_kind")
    if np.any(np.isinf(cast) != np.isinf(array) if cast.dtype.kind in "fc" else cast != array):
        raise ValueError(f"{path} holds numbers too large for the model's {cast.dtype}; build it in {array.dtype}")
    return cast

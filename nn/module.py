"""Module and Parameter: a model is an object whose attributes hold its Tensors."""

from abc import ABCMeta
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from itertools import takewhile
from reprlib import recursive_repr
from textwrap import indent
from typing import Any, ParamSpec, Protocol, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from autograd import Tensor
from autograd.extend import Label, assign, is_leaf, stored

from .contents import Holder, distinct, entries, find, hidden, join, members, walk
from .snapshot import Snapshot, attributes

P = ParamSpec("P")
R = TypeVar("R", covariant=True)

# While `summary` or `draw_network` runs a model, each call of a layer goes through this function.
watcher: ContextVar[Callable[..., Any] | None] = ContextVar("watcher", default=None)


class _HasForward(Protocol[P, R]):
    """Lets editors give a call of a module the types of its `forward`."""

    def forward(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class Parameter(Tensor):
    """A Tensor that a model learns. `p.requires_grad = False` freezes it."""

    __slots__ = ()

    def __init__(
        self, data: ArrayLike, requires_grad: bool = True, *, dtype: DTypeLike | None = None, name: str | None = None
    ) -> None:
        super().__init__(stored(data), requires_grad, dtype=dtype, name=name)


def _is_learnt(item: object) -> bool:
    return isinstance(item, Parameter) or (isinstance(item, Tensor) and item.requires_grad and is_leaf(item))


def _not_a_parameter(path: str) -> TypeError:
    return TypeError(
        f"{path} is computed from a parameter or put in place of one, so it would not be trained. Wrap the values, as "
        "in nn.Parameter(0.1 * w), or set the parameter's .data; inside grad, use nn.functional_call"
    )


class _DeclaresItsTensors(ABCMeta):
    def __call__(cls, *args: object, **kwargs: object) -> Any:
        module = super().__call__(*args, **kwargs)
        own = [(path, item) for path, item in walk(module, deep=False) if isinstance(item, Tensor)]
        for path, tensor in own:
            if tensor.requires_grad and not is_leaf(tensor):
                raise _not_a_parameter(f"{cls.__name__}.{path}")
        if learnt := tuple((path, tensor) for path, tensor in own if _is_learnt(tensor)):
            module._learnt = learnt
        if buffers := frozenset(path for path, tensor in own if not _is_learnt(tensor)):
            module._buffers = buffers
        for path, p in distinct(Inventory(module).parameters.items()):
            if p.name is None or isinstance(p.name, Label):  # an enclosing module knows a longer path
                p.name = Label(path, getattr(p.name, "group", None), getattr(p.name, "symbol", None))
        return module


class Module(Holder, metaclass=_DeclaresItsTensors):
    """Base of layers and models. Set Tensors and modules as attributes, and define `forward`.

    They are also found inside lists, tuples, deques, dicts, namespaces and dataclasses, each once.
    """

    training: bool
    # What the constructor made: parameters stay so when frozen, and buffers when they gain a graph.
    _learnt: tuple[tuple[str, Tensor], ...] = ()
    _buffers: frozenset[str] = frozenset()

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        module = super().__new__(cls)
        module.training = True  # here, so that a subclass need not call super().__init__()
        return module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self: _HasForward[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        watch = watcher.get()
        if watch is None:
            return self.forward(*args, **kwargs)
        return cast(R, watch(self, self.forward, args, kwargs))

    def __setattr__(self, name: str, new: Any) -> None:
        old = getattr(self, name, None)
        if isinstance(old, Tensor) and not (new is old or new is None or _is_learnt(new)):
            is_parameter = isinstance(old, Parameter) or any(old is p for _, p in self._learnt)
            if is_parameter and [path for path, item in walk(self) if item is old] == [name]:
                raise _not_a_parameter(f"{type(self).__name__}.{name}")
        super().__setattr__(name, new)
        if name in dict(self._learnt):
            others = [(path, p) for path, p in self._learnt if path != name]
            self._learnt = (*others, (name, new)) if new is old or _is_learnt(new) else tuple(others)

    def _members(self) -> Iterable[tuple[object, object]]:
        found = attributes(self)
        for base in takewhile(lambda base: base is not Module, type(self).__mro__):
            found |= {name: getattr(self, name) for name, x in vars(base).items() if isinstance(x, (Tensor, Holder))}
        named = [(name, item) for name, item in found.items() if name not in ("_learnt", "_buffers")]
        return [*named, *(entries(self) or ())]  # a subclass may be a list or a dict too

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """The Parameters, frozen or not, and the other Tensors that need a gradient, with their paths."""
        return distinct(Inventory(self).complete().parameters.items())

    def parameters(self) -> list[Tensor]:
        return [p for _, p in self.named_parameters()]

    def zero_grad(self) -> None:
        for p in Inventory(self).parameters.values():
            p.grad = None

    def train(self, mode: bool = True) -> Self:
        """Switch this module and all inside it to training mode, as Dropout and BatchNorm need."""
        for _, module in find(self, Module):
            module.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    def state_dict(self) -> dict[str, np.ndarray]:
        """A copy of the values of each parameter and plain Tensor, by path."""
        return {path: tensor.numpy() for path, tensor in distinct(Inventory(self).complete().tensors.items())}

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Set every Tensor from `state`. If a name or shape is wrong, raise and set none."""
        if not isinstance(state, Mapping):
            raise TypeError("load_state_dict takes a dict of arrays; for a file, use nn.load(model, path)")
        tensors = Inventory(self).complete().tensors
        fill(tensors, state, tensors)

    @recursive_repr()
    def __repr__(self) -> str:
        """One line for a layer, and an indented tree for a model."""
        lines = [f"{key}: {text}" for key, item in list(walk(self, deep=False))[1:] if (text := _outline(item))]
        if len(find(self, Module)) == 1:
            return f"{type(self).__name__}({', '.join(lines)})"
        return "\n".join([f"{type(self).__name__}(", indent("\n".join(lines), "  "), ")"])


def _outline(item: object) -> str | None:
    if isinstance(item, Module):
        return repr(item)
    return str(item.shape) if isinstance(item, Tensor) else getattr(item, "__name__", None)


class Inventory:
    """A model's Tensors, each under every path that leads to it."""

    def __init__(self, model: Module) -> None:
        self.items = list(walk(model))
        self.parameters: dict[str, Tensor] = {}
        self.declared: dict[str, Tensor] = {}  # the parameters, and the buffers that the constructors made
        self.tensors: dict[str, Tensor] = {}  # those, and the other Tensors that have no graph
        learnt: dict[str, Tensor] = {}
        buffers: set[str] = set()
        present = {id(item) for _, item in self.items}
        for path, item in self.items:
            if isinstance(item, Module):
                learnt |= {join(path, key): p for key, p in item._learnt}
                buffers |= {join(path, key) for key in item._buffers}
            elif isinstance(item, Tensor) and self.tensors.get(path, item) is not item:
                raise ValueError(f"two Tensors have the path {path}, so one would not be saved; rename a key")
            elif isinstance(item, Tensor) and (_is_learnt(item) or any(item is p for p in learnt.values())):
                self.parameters[path] = self.declared[path] = self.tensors[path] = item
            elif path in learnt and id(learnt[path]) not in present:
                raise _not_a_parameter(path)
            elif isinstance(item, Tensor) and path in buffers:
                self.declared[path] = self.tensors[path] = item
            elif isinstance(item, Tensor) and is_leaf(item):
                self.tensors[path] = item

    def complete(self) -> Self:
        """Raise if the model holds a parameter where no path leads."""
        known = {id(item) for _, item in self.items}
        for path, item in self.items:
            is_opaque = not isinstance(item, Tensor) and members(item) is None
            if is_opaque and any(_is_learnt(x) and x.requires_grad for x in hidden(item, known)):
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
    if np.any(np.isinf(cast) != np.isinf(array) if cast.dtype.kind == "f" else cast != array):
        raise ValueError(f"{path} holds numbers too large for the model's {cast.dtype}; build it in {array.dtype}")
    return cast

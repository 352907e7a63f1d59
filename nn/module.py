"""Module and Parameter: a model is an object whose attributes hold its Tensors."""

from abc import ABCMeta
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ParamSpec, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from autograd import Tensor
from autograd.extend import Label, assign, is_leaf, stored

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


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


class _NamesItsParameters(ABCMeta):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        module = super().__call__(*args, **kwargs)
        tensors = {name: x for name, x in module._members() if isinstance(x, Tensor)}
        for name, tensor in tensors.items():
            if tensor.requires_grad and not is_leaf(tensor):
                raise TypeError(
                    f"{cls.__name__}.{name} is computed from a parameter, so it would be neither trained nor saved. "
                    "Compute first and then wrap, as in nn.Parameter(0.01 * values), or compute it in forward"
                )
        if buffers := frozenset(name for name, tensor in tensors.items() if not tensor.requires_grad):
            module._buffers = buffers
        for path, p in module.named_parameters():
            if type(p) is Tensor:
                p.__class__ = Parameter  # so that it is still one when frozen
            if p.name is None or isinstance(p.name, Label):  # an enclosing module knows a longer path
                p.name = Label(path, getattr(p.name, "group", None), getattr(p.name, "symbol", None))
        return module


class Module(metaclass=_NamesItsParameters):
    """Base of layers and models. Set Tensors and modules as attributes, and define `forward`.

    They are also found inside lists, tuples and dicts, each once.
    """

    training: bool
    _buffers: frozenset[str] = frozenset()  # the attributes that started as plain Tensors

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        module.training = True  # here, so that a subclass need not call super().__init__()
        return module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self: _HasForward[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        return self.forward(*args, **kwargs)

    def _members(self) -> Iterable[tuple[Any, Any]]:
        slots = [name for base in type(self).__mro__ for name in vars(base).get("__slots__", ())]
        return [*vars(self).items(), *((name, getattr(self, name, None)) for name in slots)]

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """The Parameters, frozen or not, and the other Tensors that need a gradient, with their paths."""
        found = find(self, Tensor)
        return [(path, t) for path, t in found if isinstance(t, Parameter) or (t.requires_grad and is_leaf(t))]

    def parameters(self) -> list[Tensor]:
        return [p for _, p in self.named_parameters()]

    def zero_grad(self) -> None:
        for p in self.parameters():
            p.grad = None

    def train(self, mode: bool = True) -> Self:
        """Switch this module and all inside it to training mode, in which dropout is active."""
        for _, module in find(self, Module):
            module.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """A copy of every Tensor's values, by path."""
        return {path: tensor.numpy() for path, tensor in find(self, Tensor)}

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Set every Tensor from `state`. If a name or shape is wrong, raise and set none."""
        if not isinstance(state, Mapping):
            raise TypeError("load_state_dict takes a dict of arrays; for a file, use nn.load(model, path)")
        for tensor, array in match_state(self, state):
            assign(tensor, array)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{path}: {p.shape}" for path, p in self.named_parameters())
        return f"{type(self).__name__}({shapes})"


def walk(item: Any, path: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Everything in a module, under each of its paths. Cached results of a forward pass are left out."""
    if id(item) in above:
        return
    yield path, item
    members: Iterable[tuple[Any, Any]] = ()
    if isinstance(item, Module):
        members = item._members()
    elif isinstance(item, dict):
        members = item.items()
    elif isinstance(item, (list, tuple)):
        members = enumerate(item)
    for key, member in members:
        cached = isinstance(member, Tensor) and not is_leaf(member) and key not in getattr(item, "_buffers", ())
        if not (cached or isinstance(member, (float, int, str))):
            yield from walk(member, f"{path}.{key}" if path else str(key), (*above, id(item)))


def find(module: Module, kind: type) -> list[tuple[str, Any]]:
    """Each object of one kind in a module, once, with its first path."""
    found: dict[int, tuple[str, Any]] = {}
    for path, item in walk(module):
        if isinstance(item, kind):
            found.setdefault(id(item), (path, item))
    return list(found.values())


def tensors_by_path(module: Module) -> dict[str, Tensor]:
    """Each Tensor of a module under every path that leads to it."""
    return {path: item for path, item in walk(module) if isinstance(item, Tensor)}


def match_state(module: Module, state: Mapping[str, Any]) -> list[tuple[Tensor, NDArray[Any]]]:
    """Pair each Tensor of a module with a checked copy of its entry. Tied weights may use any of their paths."""
    tensors = tensors_by_path(module)
    given = {id(tensors[path]) for path in state if path in tensors}
    missing = [path for path, tensor in tensors.items() if id(tensor) not in given]
    unexpected = [path for path in state if path not in tensors]
    if missing or unexpected:
        raise ValueError(
            f"the state does not fit this {type(module).__name__}: it lacks {missing or 'nothing'}, "
            f"and the model has no place for {unexpected or 'nothing else'}. Build the model as it was saved; "
            "a Tensor that forward keeps in an attribute is saved too, unless kept as t.numpy()"
        )
    pairs: dict[int, tuple[Tensor, NDArray[Any]]] = {}
    for path, entry in state.items():
        tensor = tensors[path]
        array = conform(path, entry, tensor)
        if not np.array_equal(pairs.setdefault(id(tensor), (tensor, array))[1], array, equal_nan=True):
            raise ValueError(f"{path} is tied to another weight in the model, and differs from it in the state")
    return list(pairs.values())


def conform(path: str, entry: Any, tensor: Tensor) -> NDArray[Any]:
    """A copy of a saved entry in the dtype of the Tensor that it is for."""
    array = np.asarray(stored(entry))
    if array.shape != tensor.shape:
        raise ValueError(f"{path} has shape {array.shape} in the state, and {tensor.shape} in the model")
    return array.astype(tensor.dtype, order="C", casting="same_kind")

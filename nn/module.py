"""Module: a model is an object whose attributes hold its Tensors."""

from abc import ABCMeta
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from itertools import takewhile
from reprlib import recursive_repr
from textwrap import indent
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from autograd import Tensor
from autograd.extend import Label, call_layer, is_leaf

from .contents import Holder, distinct, entries, find, walk
from .parameters import Inventory, Parameter, fill, is_learnt, not_a_parameter
from .snapshot import attributes

P = ParamSpec("P")
R = TypeVar("R", covariant=True)

# While `summary` or `draw_network` runs a model, each call of a layer goes through this function.
watcher: ContextVar[Callable[..., Any] | None] = ContextVar("watcher", default=None)


class _HasForward(Protocol[P, R]):
    """Lets editors give a call of a module the types of its `forward`."""

    def forward(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class _DeclaresItsTensors(ABCMeta):
    def __call__(cls, *args: object, **kwargs: object) -> Any:
        module = super().__call__(*args, **kwargs)
        own = [(path, item) for path, item in walk(module, deep=False) if isinstance(item, Tensor)]
        for path, tensor in own:
            if tensor.requires_grad and not is_leaf(tensor):
                raise not_a_parameter(f"{cls.__name__}.{path}")
        if learnt := tuple((path, tensor) for path, tensor in own if is_learnt(tensor)):
            module._learnt = learnt
        if buffers := frozenset(path for path, tensor in own if not is_learnt(tensor)):
            module._buffers = buffers
        for path, p in distinct(Inventory(module).parameters.items()):
            if p.name is None or isinstance(p.name, Label):  # an enclosing module knows a longer path
                p.name = Label(path, getattr(p.name, "group", None), getattr(p.name, "symbol", None))
        return module


class _NoDevices:
    """Explains PyTorch's `model.to`. Unlike a property, it leaves the name free for an attribute."""

    def __get__(self, module: object, owner: object = None) -> NoReturn:
        raise AttributeError(
            "a model always runs on the CPU, so leave out .to(), .cuda() and .cpu(). "
            "For another precision, build its layers with dtype=..."
        )


class Module(Holder, metaclass=_DeclaresItsTensors):
    """Base of layers and models. Set Tensors and modules as attributes, and define `forward`.

    They are also found inside lists, tuples, deques, dicts, namespaces and dataclasses, each once.
    """

    training: bool

    if not TYPE_CHECKING:
        to = cuda = cpu = _NoDevices()

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        module = super().__new__(cls)
        module.training = True  # here, so that a subclass need not call super().__init__()
        return module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self: _HasForward[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        return (watcher.get() or call_layer)(self, self.forward, args, kwargs)

    def __setattr__(self, name: str, new: Any) -> None:
        old = getattr(self, name, None)
        if isinstance(old, Tensor) and not (new is old or new is None or is_learnt(new)):
            is_parameter = isinstance(old, Parameter) or any(old is p for _, p in self._learnt)
            if is_parameter and [path for path, item in walk(self) if item is old] == [name]:
                raise not_a_parameter(f"{type(self).__name__}.{name}")
        super().__setattr__(name, new)
        if name in dict(self._learnt):
            others = [(path, p) for path, p in self._learnt if path != name]
            self._learnt = (*others, (name, new)) if new is old or is_learnt(new) else tuple(others)

    def _members(self) -> Iterable[tuple[object, object]]:
        found = attributes(self)
        for base in takewhile(lambda base: base is not Module, type(self).__mro__):
            found |= {name: getattr(self, name) for name, x in vars(base).items() if isinstance(x, (Tensor, Holder))}
        named = [(name, item) for name, item in found.items() if name not in ("_learnt", "_buffers")]
        return [*named, *(entries(self) or ())]  # a subclass may be a list or a dict too

    def modules(self) -> list["Module"]:
        """This module and all inside it, each once."""
        return [module for _, module in find(self, Module)]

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
            settings = {name: x for name, x in attributes(self).items() if name != "training" and name[0] != "_"}
            lines += [f"{name}={x}" for name, x in settings.items() if _is_setting(x)]
            return f"{type(self).__name__}({', '.join(lines)})"
        return "\n".join([f"{type(self).__name__}(", indent("\n".join(lines), "  "), ")"])


def _outline(item: object) -> str | None:
    if isinstance(item, Module):
        return repr(item)
    return str(item.shape) if isinstance(item, Tensor) else getattr(item, "__name__", None)


def _is_setting(item: object) -> bool:
    return isinstance(item, (int, float)) or (type(item) is tuple and 0 < len(item) < 5 and all(map(_is_setting, item)))

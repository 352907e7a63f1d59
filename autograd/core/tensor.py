"""Tensor: an array that remembers how it was made.

No array in a graph can be reached from user code, so no later edit can alter a gradient. `_value` is
never written to, only replaced; `.data` and `.grad` lend out copies.
"""

from __future__ import annotations

import copy
from itertools import count
from sys import getrefcount
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .arrays import FLOATS, as_operand, check_dtype, snapshot
from .dispatch import Operand, Value
from .graph import sweep
from .mode import current, using

next_order = count(-1, -1).__next__  # counts down, so that a min-heap gives the newest tensor first


class _Lent(NamedTuple):
    """A gradient that the user has been given, and may edit."""

    array: Value


class Tensor(Operand):
    """An array of real numbers that records the operations done to it, for `backward` to differentiate.

    `data` is copied. Integers become float64 if `requires_grad` is set. Compute with NumPy's operators,
    indexing, methods and functions, such as `np.tanh(t)`. The `name` shows in pictures and errors.
    """

    __slots__ = ("__weakref__", "_grad", "_lent", "_needs_grad", "_node", "_order", "name")
    name: str | None

    def __init__(
        self, data: ArrayLike, requires_grad: bool = False, *, dtype: DTypeLike | None = None, name: str | None = None
    ) -> None:
        if not isinstance(requires_grad, (bool, np.bool_)):
            raise TypeError(f"requires_grad is True or False, not {requires_grad!r}; pass dtype and name by keyword")
        if isinstance(data, Tensor):
            data._keep_gradient("Tensor(t) starts a new graph", "Use t itself, or Tensor(t.detach())")
        value = value_of(data)
        if dtype is None:
            dtype = np.float64 if requires_grad and value.dtype.kind != "f" else value.dtype
        check_dtype(np.dtype(dtype))
        value = value.astype(dtype, order="C")
        self._value = value if value.ndim else value[()]  # NumPy's scalars are quicker than 0-d arrays
        self._lent: Value = None  # the array that `.data` gave out, which is the true value while it lives
        self._grad: Value = None
        self._node: Any = None  # the fields of a graph.Node; None for a leaf; with no edges for a cut-off result of jit
        self._order = next_order()
        self._needs_grad = False
        self.name = name
        if requires_grad:
            self.requires_grad = True

    def backward(self, gradient: ArrayLike | None = None) -> None:
        """Set `.grad` on every Tensor that this one was made from. Leaves add to the `.grad` they have.

        A Tensor with more than one element needs the incoming `gradient`, in its own shape.
        """
        mode, root = current(), self._here()
        if mode.transforming:
            raise RuntimeError("backward() cannot run inside grad or its kin; nest another grad instead")
        if not root._needs_grad:
            raise RuntimeError(
                "backward() found no graph. Make the inputs with requires_grad=True, and compute the "
                "result outside no_grad(); with jit, call backward() inside the compiled function"
            )
        if gradient is not None:
            seed = root._conform(gradient, "the gradient")
        elif isinstance(root._value, np.floating):
            seed = root._value.dtype.type(1)
        elif root.size == 1:
            seed = np.ones(root.shape, root.dtype)
        else:
            raise ValueError(
                f"backward() needs a scalar, and the shape is {root.shape}. "
                "Reduce it with .sum() or .mean(), or pass a gradient of that shape"
            )
        for tensor, g in sweep([(root, seed if mode.trace is None else mode.trace.constant(seed))]):
            if tensor._node is None:  # leaves come last, so an error on the way leaves no half-summed gradient
                if tensor._needs_grad:
                    tensor._grad = g if tensor._grad is None else tensor._gradient() + g
            elif tensor._needs_grad:
                tensor._grad = g
            else:
                raise RuntimeError(
                    "backward() reached a result of jit, which has no graph, so part of the gradient would be lost. "
                    "Compile the whole step, backward() included; or, if that part is a constant, detach() it"
                )

    def detach(self) -> Tensor:
        """The same values, with no graph."""
        return wrap(self._here()._read())

    def numpy(self) -> NDArray[Any]:
        """A copy of the values."""
        return np.array(self._concrete(".numpy()"))

    @property
    def data(self) -> NDArray[Any]:
        """The values. Edits change this Tensor from now on, but no graph that is already recorded."""
        here = self._here()
        if here._lent is None:
            here._lent = _lendable(here._value)
        return here._lent  # type: ignore[no-any-return]

    @data.setter
    def data(self, data: ArrayLike) -> None:
        if data is None or data is not self._here()._lent:
            self._here()._replace(self._conform(stored(data), "the new data"))

    @property
    def grad(self) -> Any:
        """The gradient from `backward`: an ndarray of this Tensor's shape and dtype, or None."""
        here = self._here()
        g = here._grad
        if g is not None and type(g) is not _Lent:
            here._grad = _Lent(_lendable(g))
        return here._gradient()

    @grad.setter
    def grad(self, grad: ArrayLike | None) -> None:
        here = self if current().trace is None else self._here()
        if grad is None:
            here._grad = None
        elif type(grad) in (int, float) and grad == 0:
            here._grad = np.zeros(here.shape, here.dtype)
        elif grad is not here._gradient():
            here._grad = self._conform(grad, "the new grad")

    @property
    def requires_grad(self) -> bool:
        """Whether operations on this Tensor are recorded. Set it to False to freeze a leaf."""
        return self._here()._needs_grad

    @requires_grad.setter
    def requires_grad(self, flag: bool) -> None:
        if flag and self.dtype not in FLOATS:
            raise TypeError(f"a Tensor of dtype {self.dtype} cannot have a gradient; use a float dtype")
        here = self._here()
        if here._node is not None and here._needs_grad and not flag:
            raise RuntimeError("only a leaf can stop requiring a gradient; use t.detach()")
        if here._needs_grad != bool(flag):
            here._needs_grad, here._node = bool(flag), None

    def _here(self) -> Tensor:
        """This Tensor, or the double that a trace works on in its place."""
        trace = current().trace
        return self if trace is None else trace.local(self)

    def _read(self) -> Value:
        """The present value, safe to keep in a graph."""
        lent = self._lent
        if lent is not None:
            if getrefcount(lent) > _UNSHARED:
                return snapshot(lent)
            self._replace(lent)  # the user has let go of it and of its views
        return self._value

    def _replace(self, value: Value) -> None:
        self._value, self._lent = value, None

    def _gradient(self) -> Value:
        g = self._grad
        return g.array if type(g) is _Lent else g

    def _conform(self, data: Any, what: str) -> Value:
        """A private copy of `data` in this Tensor's dtype; the shape must match."""
        value = value_of(data)
        if value.shape != self.shape:
            raise ValueError(f"{what} has shape {value.shape}, and the Tensor has shape {self.shape}")
        return value.astype(self.dtype, order="C", casting="same_kind")

    def _keep_gradient(self, what: str, cure: str) -> None:
        if current().recording and self._here()._needs_grad:
            raise TypeError(f"{what}, which would lose its gradient. {cure}.")

    def _concrete(self, what: str) -> Value:
        if self._lent is None and current().trace is None:
            return self._value
        value = self._here()._read()
        return value._concrete(what) if isinstance(value, Operand) else value

    def _leave(self, what: str, cure: str) -> Value:
        self._keep_gradient(what, cure)
        value = self._here()._read()
        return value._leave(what, cure) if isinstance(value, Operand) else value

    def _in_place(self, op: Any, other: Any) -> Any:
        if not current().recording:
            self.data = op(self, other)
            return self
        if self._here()._needs_grad and self._node is None:
            raise RuntimeError(
                "a leaf that needs a gradient cannot change in place while recording. "
                "Update it under `with no_grad():`, or write `y = x + ...` for a new Tensor"
            )
        return op(self, other)

    def __repr__(self) -> str:
        values = np.array2string(np.asarray(self._concrete("a string")), separator=", ", prefix="Tensor(")
        dtype = "" if self.dtype in (np.float64, np.int64, np.bool_) else f", dtype={self.dtype}"
        needs_grad = ", requires_grad=True" if self._needs_grad else ""
        return f"Tensor({values}{dtype}{needs_grad}{'' if self.name is None else f', name={self.name!r}'})"

    def __getstate__(self) -> tuple[Any, ...]:
        """A pickle holds the values and the gradient, and no graph."""
        grad = self._here()._gradient()
        extra = getattr(self, "__dict__", None)
        return self._concrete("a copy"), self._needs_grad, self.name, copy.copy(grad), extra

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        value, requires_grad, name, grad, extra = state
        Tensor.__init__(self, value, requires_grad, name=name)
        self._grad = grad
        if extra:
            vars(self).update(extra)

    def __copy__(self) -> Self:
        """A leaf's copy is a new leaf. A copy made in mid-computation keeps its gradient flowing."""
        if self._needs_grad and (self._node is not None or current().transforming):
            with using(recording=True):
                return self.copy()
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self.__copy__()
        if hasattr(twin, "__dict__"):
            vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


def wrap(value: Value, node: Any = None) -> Tensor:
    """A Tensor around a value that nobody will write to, unchecked and uncopied."""
    tensor = _new(Tensor)
    tensor._value = value
    tensor._node = node
    tensor._needs_grad = node is not None
    tensor._order = next_order()
    tensor._lent = tensor._grad = tensor.name = None
    return tensor


def value_of(data: Any) -> Value:
    """The values of a Tensor or of any array-like, uncopied and with no graph."""
    return data._here()._read() if isinstance(data, Tensor) else as_operand(data)


def stored(data: Any) -> Value:
    """The values of `data`, to be stored in another Tensor. Inside `grad` that would cut the gradient."""
    if isinstance(data, Tensor) and current().transforming:
        data._keep_gradient("A Tensor was stored into another inside grad", "Use nn.functional_call, or t.detach()")
    return value_of(data)


def _lendable(value: Value) -> Value:
    return value.copy() if isinstance(value, Operand) else np.array(value, order="C")


def _count_unshared() -> int:
    """What `_read` sees when only the Tensor holds the lent array; it varies with Python's version."""
    holder = [object()]
    lent = holder[0]
    return getrefcount(lent)


_new = object.__new__
_UNSHARED = _count_unshared()

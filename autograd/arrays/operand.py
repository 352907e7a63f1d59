"""The ndarray-like face of a Tensor: its operators and methods, which all go through the table in dispatch.py."""

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from importlib import import_module
from operator import add, and_, floordiv, lshift, matmul, mod, mul, or_, rshift, sub, truediv, xor
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self, TypeVar

import numpy as np

from ..engine.broadcasting import Shape, Value
from ..engine.graph import Static
from ..engine.primitive import Primitive
from . import labels
from .caller import is_assigning
from .dispatch import FUNCTIONS, Foreign, deliver, dispatch, unsupported
from .hooks import transforming
from .refusals import WRITABLE
from .ties import selects

T = TypeVar("T")


class _Unsized(TypeError, AttributeError):
    """`len` expects the one of a scalar, and `hasattr` the other."""


class _Method(Protocol):
    def __get__(self, instance: T, owner: Any = None) -> Callable[..., T]: ...


def _method(function: Any) -> _Method:
    def method(self: "Operand", *args: Any, **kwargs: Any) -> Any:
        if len(args) == 2 and type(args[1]) is bool and function in (np.sum, np.mean, np.max, np.min, np.std, np.var):
            raise TypeError(f"keepdims goes by name, as in NumPy: write t.{function.__name__}({args[0]}, keepdims=...)")
        if labels.HELD and labels.is_asked(self):
            return labels.called(function, self, args, kwargs, is_method=True)
        return dispatch(function, (self, *args), kwargs)

    method.__name__ = method.__qualname__ = function.__name__
    method.__wrapped__ = function  # type: ignore[attr-defined]  # help() shows its signature
    method.__doc__ = f"The same as `np.{function.__name__}(self, ...)`."
    return method


def operators(ufunc: np.ufunc) -> tuple[_Method, _Method]:
    """The methods for `self + other` and `other + self`."""

    def forward(self: "Operand", other: Any) -> Any:
        if getattr(other, "__array_ufunc__", ...) is None:
            return NotImplemented  # NumPy's convention, which lazy gradients use
        return labels.carry(ufunc, FUNCTIONS[ufunc].apply((self, other)), self, other)

    def reflected(self: "Operand", other: Any) -> Any:
        return labels.carry(ufunc, FUNCTIONS[ufunc].apply((typed(other, self), self)), other, self)

    return forward, reflected


def _in_place(binary: Any) -> _Method:
    def method(self: "Operand", other: Any) -> Any:
        result = binary(self, other)
        return deliver(result, self) if isinstance(self._layout(), np.ndarray) else result  # a scalar is rebound

    return method


def typed(x: Any, other: Any) -> Any:
    """Python's complex would take a float64 scalar on its right for a float, and give no NumPy value."""
    return np.complex128(x) if type(x) is complex and type(other._layout()) is np.float64 else x


def unary(ufunc: np.ufunc) -> _Method:
    return lambda self: labels.carry(ufunc, FUNCTIONS[ufunc](self), self) if labels.HELD else FUNCTIONS[ufunc](self)


def _part(function: Any) -> Any:
    def assign(self: "Operand", value: Any) -> None:
        FUNCTIONS[function](self)[...] = value

    return property(lambda self: FUNCTIONS[function](self), assign, doc="As an ndarray's. It can be written to.")


class Operand(Foreign):
    """Base of Tensor and of the compiler's stand-in for an array. Each has its own `+ - * / ** @`."""

    __slots__ = ()
    __pandas_priority__ = 5000  # so that `series * t` comes here
    __hash__ = object.__hash__

    if TYPE_CHECKING:
        node: Any
        source: Any
        shape: Shape
        dtype: np.dtype[Any]
        ndim: int
        size: int

    def _concrete(self, what: str) -> Value:
        """The numbers, for a use that the caller knows to have no gradient."""
        raise NotImplementedError

    def _read(self, what: str) -> Value:
        """The numbers, for a use that is deliberate on a Tensor but also turns up in code written for arrays."""
        return self._concrete(what)

    # Views and writes need these of an Operand. None of them asks its source.

    def _here(self) -> Self:
        """This Operand, or the one that a hook works on in its place."""
        return self

    def _layout(self) -> Value:
        """A real array that lies in memory as this one would, so that NumPy can say what is a view."""
        raise NotImplementedError

    def _on(self, node: Any) -> Self:
        """Another of this type, which points at that node."""
        raise NotImplementedError

    def _moved(self, node: Any, op: Primitive, indices: Sequence[Value], static: Static, records: bool) -> Any:
        """The node that an op which only moves elements makes of another."""
        raise NotImplementedError

    def _accept(self, value: Any) -> Self:
        """Check that `value` may be written into this one, and give it in this type and dtype."""
        raise NotImplementedError

    def _put(self, at: Any, value: Self) -> None:
        """Write at an Index what was accepted, in the shape of that place."""
        raise NotImplementedError

    def _become(self, node: Any) -> None:
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "outer":
            a, b = (np.reshape(x, np.shape(x)) for x in args)  # as arrays, whatever they were
            return ufunc(a.reshape(a.shape + (1,) * b.ndim), b, **kwargs)
        if method != "__call__":
            return dispatch(getattr(ufunc, method), args, kwargs)
        if "out" in kwargs:
            out, where = kwargs.pop("out"), kwargs.pop("where", True)
            with nullcontext() if where is True else np.errstate(all="ignore"):
                return deliver(ufunc(*args, **kwargs), out, where)
        if kwargs and ufunc is not np.vecdot:
            return unsupported(ufunc, args, kwargs, f"does not take {', '.join(kwargs)}= on Tensors")
        if type(args[0]) is complex:
            args = (typed(args[0], args[-1]), *args[1:])
        ours = FUNCTIONS.get(ufunc)
        result = ours(*args) if ours and not kwargs else dispatch(ufunc, args, kwargs)
        return labels.carry(ufunc, result, *args) if labels.HELD or len(args) > 1 else result

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if labels.HELD and args and args[0] is self and labels.is_asked(self):
            return labels.called(function, self, args[1:], kwargs, is_method=False)
        return dispatch(function, args, kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return import_module("autograd.array_api").namespace_for(sys._getframe(1))

    device = "cpu"
    __floordiv__, __rfloordiv__ = operators(np.floor_divide)
    __mod__, __rmod__ = operators(np.remainder)
    __and__, __rand__ = operators(np.bitwise_and)
    __or__, __ror__ = operators(np.bitwise_or)
    __xor__, __rxor__ = operators(np.bitwise_xor)
    __lshift__, __rlshift__ = operators(np.left_shift)
    __rshift__, __rrshift__ = operators(np.right_shift)
    __lt__, __gt__ = operators(np.less)
    __le__, __ge__ = operators(np.less_equal)
    __pos__, __abs__, __invert__ = unary(np.positive), unary(np.absolute), unary(np.invert)
    __iadd__, __isub__, __imul__, __itruediv__ = map(_in_place, (add, sub, mul, truediv))
    __ipow__, __imatmul__, __ifloordiv__, __imod__ = map(_in_place, (pow, matmul, floordiv, mod))
    __iand__, __ior__, __ixor__, __ilshift__, __irshift__ = map(_in_place, (and_, or_, xor, lshift, rshift))

    def __eq__(self, other: Any) -> Any:
        return (
            np.zeros(self.shape, bool)[()] if other is None or type(other) is str else FUNCTIONS[np.equal](self, other)
        )

    def __ne__(self, other: Any) -> Any:
        return (
            np.ones(self.shape, bool)[()]
            if other is None or type(other) is str
            else FUNCTIONS[np.not_equal](self, other)
        )

    sum, mean, prod = _method(np.sum), _method(np.mean), _method(np.prod)
    max, min, var, std = _method(np.max), _method(np.min), _method(np.var), _method(np.std)
    cumsum, cumprod, trace = _method(np.cumsum), _method(np.cumprod), _method(np.trace)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    all, any, nonzero = _method(np.all), _method(np.any), _method(np.nonzero)
    ravel, squeeze = _method(np.ravel), _method(np.squeeze)
    swapaxes, diagonal, repeat = _method(np.swapaxes), _method(np.diagonal), _method(np.repeat)
    take, dot, clip, round = _method(np.take), _method(np.dot), _method(np.clip), _method(np.round)
    astype, put = _method(np.astype), _method(np.put)
    choose, searchsorted, argpartition = _method(np.choose), _method(np.searchsorted), _method(np.argpartition)
    __divmod__, __rdivmod__ = _method(np.divmod), lambda self, other: np.divmod(other, self)
    flat = _part(np.flatiter)
    real, imag = _part(np.real), _part(np.imag)

    def conjugate(self) -> Self:
        """The same as `np.conjugate`, but a real array gives itself."""
        return FUNCTIONS[np.conjugate](self) if self.dtype.kind == "c" else self

    conj = conjugate

    def copy(self, order: str = "C") -> Self:
        """The same values and graph, apart from later writes."""
        return labels.hold(FUNCTIONS[np.copy](self, order), labels.HELD.get(id(self), []))

    def fill(self, value: Any) -> None:
        """Set every element to one value."""
        self[...] = value if np.ndim(value) == 0 else np.reshape(value, ())

    def sort(self, axis: int = -1, kind: str | None = None) -> None:
        """Sort in place."""
        self[...] = FUNCTIONS[np.sort](self, axis, kind)

    def partition(self, kth: Any, axis: int = -1) -> None:
        """Partition in place."""
        self[...] = FUNCTIONS[np.partition](self, kth, axis)

    def compress(self, condition: Any, axis: int | None = None) -> Self:
        """The same as `np.compress(condition, self, axis)`."""
        return FUNCTIONS[np.compress](condition, self, axis)

    def view(self, *mistake: NoReturn) -> Self:
        """The same elements."""
        if mistake:
            raise TypeError("for another shape use t.reshape(...), and for another dtype t.numpy().view(dtype)")
        return self[...]

    def tobytes(self, order: Any = "C") -> bytes:
        """The bytes of the values."""
        return np.asarray(self._read(".tobytes()")).tobytes(order)

    def reshape(self, *shape: Any, order: str = "C") -> Self:
        """The same as `np.reshape`; the shape is a tuple or several numbers."""
        return FUNCTIONS[np.reshape](self, shape[0] if len(shape) == 1 else shape, order)

    def flatten(self, order: str = "C") -> Self:
        """The same as `np.ravel`, and always a copy."""
        if not isinstance(order, str):
            raise TypeError("flatten joins all axes, as in NumPy; to keep the first, write t.reshape(len(t), -1)")
        return self.ravel(order).copy()

    def transpose(self, *axes: Any) -> Self:
        """The same as `np.transpose`; the axes are a tuple or several numbers."""
        return FUNCTIONS[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    T = property(lambda self: self.transpose(), doc="The axes in reverse order.")
    itemsize = property(lambda self: self.dtype.itemsize, doc="As `ndarray.itemsize`.")
    nbytes = property(lambda self: self.dtype.itemsize * self.size, doc="As `ndarray.nbytes`.")
    mT = property(lambda self: self.swapaxes(-1, -2), doc="Each matrix of a stack, transposed.")

    def __getitem__(self, index: Any) -> Self:
        if labels.HELD and labels.is_asked(self):
            index, axes = labels.positional(self, np.asarray(index) if isinstance(index, Operand) else index)
            return labels.hold(self[index], axes)
        return FUNCTIONS[operator.getitem](self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if labels.HELD and labels.is_asked(self):
            index = labels.positional(self, np.asarray(index) if isinstance(index, Operand) else index)[0]
        FUNCTIONS[operator.setitem](self, index, value)

    def _length(self) -> Callable[[], int]:
        if not isinstance(layout := self._layout(), np.ndarray):
            raise _Unsized("a 0-d result is a scalar, and has no length")
        return layout.__len__

    def _iteration(self) -> Callable[[], Iterator[Self]]:
        """After an error here, `iter` would go on to try x[0]. So this raises only for `hasattr`."""
        if not self.shape and {"hasattr", "getattr"} & {*sys._getframe(1).f_code.co_names}:
            self._length()
        return self._rows

    def _rows(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    if TYPE_CHECKING:

        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[Self]: ...
    else:
        __len__, __iter__ = property(_length), property(_iteration)  # so that hasattr answers as for a number

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def _written(self, dtype: Any) -> Value:
        """The numbers, for `array[index] = self`."""
        if np.dtype(dtype).kind in "iub":
            return self._leave("A Tensor was written into an array of integers", "Start it with floats: 20.0 for 20")
        return self._leave("A Tensor was written into an ndarray", WRITABLE[transforming()])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Value:
        return np.array(self._leave("A Tensor was converted to an ndarray"), dtype)

    def __float__(self) -> float:
        if is_assigning(sys._getframe(1)):
            return float(np.asarray(self._written(float)).item())
        return float(np.asarray(self._leave("A Tensor was converted to a float")).item())

    def __complex__(self) -> complex:
        return complex(np.asarray(self._leave("A Tensor was converted to a complex")).item())

    def __int__(self) -> int:
        return int(np.asarray(self._written(int) if is_assigning(sys._getframe(1)) else self._concrete("int()")).item())

    def __index__(self) -> int:
        if self.dtype.kind in "fc":  # no value is read for this answer: NumPy 2.0 asks it of every exponent
            raise TypeError(f"a size or an index must be an integer, and this is {self.dtype}; use .astype(int)")
        return operator.index(self._concrete("a size, a slice or an index into a list or an ndarray"))

    def __round__(self, digits: int | None = None) -> Any:
        return round(np.asarray(self._concrete("round()")).item(), digits)

    def __bool__(self) -> bool:
        selects(self.node)
        return bool(self._concrete("a branch (if, while, and, or)"))

    def __format__(self, spec: str) -> str:
        return format(self._concrete("a formatted string"), spec) if spec else str(self)

    def item(self) -> Any:
        """The one element, as a Python number."""
        value: Any = self._read(".item()")
        if isinstance(value, np.floating):
            return float(value)  # far quicker than its .item()
        if value.size != 1:
            raise ValueError(f".item() needs one element, and the shape is {value.shape}; use .numpy()")
        return value.item()

    def tolist(self) -> Any:
        """The elements, as nested lists of Python numbers."""
        return self._read(".tolist()").tolist()

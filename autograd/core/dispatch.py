"""The ndarray-like face of a Tensor: operators, methods and NumPy's dispatch, all through one table."""

import inspect
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self, TypeVar

import numpy as np

Value = Any  # an ndarray, a NumPy or Python scalar, or an Operand that stands for one
Shape = tuple[int, ...]
T = TypeVar("T")

FUNCTIONS: dict[Any, Any] = {}  # NumPy function or ufunc -> our version of it; filled by ops/


def dispatch(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call our version of a NumPy function."""
    ours = FUNCTIONS.get(function)
    if ours is None:
        return _unsupported(function, args, kwargs, "is not supported on Tensors")
    if kwargs.get("out", ...) is None:
        del kwargs["out"]
    try:
        return ours(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(ours).bind(*args, **kwargs)
        except TypeError as mismatch:
            problem = f"is not supported on Tensors in this form ({mismatch})"
        else:
            raise
    return _unsupported(function, args, kwargs, problem)


def _unsupported(function: Any, args: Any, kwargs: dict[str, Any], problem: str) -> Any:
    """Leave a call to NumPy if no gradient can be lost by that, and refuse it otherwise."""
    owner = getattr(function, "__self__", None)
    name = f"{owner.__name__}.{function.__name__}" if isinstance(owner, np.ufunc) else function.__name__
    what = f"{getattr(function, '__module__', None) or 'the ufunc '}.{name} {problem}".replace(" .", " ")
    cure = "Build it from supported operations, or give it a derivative with autograd.primitive"
    if kwargs.keys() & {"dim", "keepdim"}:
        raise TypeError(f"{name} takes NumPy's keywords: axis= for dim=, and keepdims= for keepdim=")
    if "out" in kwargs:
        cure = "Write `a = a + t`, not `a += t` or `out=a`: an ndarray cannot carry a gradient"

    def plain(x: Any) -> Any:
        if isinstance(x, Operand):
            array = np.array(x._leave(what, cure))
            array.setflags(write=False)  # a write to this copy would be lost
            return array
        return type(x)(map(plain, x)) if type(x) in (list, tuple) else x

    return function(*map(plain, args), **{key: plain(x) for key, x in kwargs.items()})


class _Method(Protocol):
    def __get__(self, instance: T, owner: Any = None) -> Callable[..., T]: ...


def _method(function: Any) -> _Method:
    def method(*args: Any, **kwargs: Any) -> Any:
        return dispatch(function, args, kwargs)

    method.__name__ = method.__qualname__ = function.__name__
    method.__wrapped__ = function  # type: ignore[attr-defined]  # help() shows its signature
    method.__doc__ = f"The same as `np.{function.__name__}(self, ...)`."
    return method


def _operators(ufunc: np.ufunc) -> tuple[_Method, _Method, _Method]:
    """The methods for `self + other`, `other + self` and `self += other`."""
    return (
        lambda self, other: FUNCTIONS[ufunc](self, other),
        lambda self, other: FUNCTIONS[ufunc](other, self),
        lambda self, other: self._in_place(FUNCTIONS[ufunc], other),
    )


def _unary(ufunc: np.ufunc) -> _Method:
    return lambda self: FUNCTIONS[ufunc](self)


class Operand:
    """Base of Tensor and of the compiler's stand-in for an array."""

    __slots__ = ("_value",)
    __pandas_priority__ = 5000  # so that `series * t` comes here
    __hash__ = object.__hash__
    _value: Value

    def _concrete(self, what: str) -> Value:
        """The numbers, for a use that the caller knows to have no gradient."""
        raise NotImplementedError

    def _leave(self, what: str, cure: str) -> Value:
        """The numbers, for a use that might lose a gradient unnoticed."""
        raise NotImplementedError

    def _in_place(self, op: Any, other: Any) -> Any:
        raise NotImplementedError

    if TYPE_CHECKING:
        shape: Shape
        dtype: np.dtype[Any]
        ndim: int
        size: int
    else:  # these run no Python code, which shows on small arrays
        shape, dtype, ndim, size = (
            property(operator.attrgetter(f"_value.{name}"), doc=f"As `ndarray.{name}`.")
            for name in ("shape", "dtype", "ndim", "size")
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            return dispatch(getattr(ufunc, method), args, kwargs)
        if kwargs:
            return _unsupported(ufunc, args, kwargs, f"does not take {', '.join(kwargs)}= on Tensors")
        ours = FUNCTIONS.get(ufunc)
        return ours(*args) if ours else dispatch(ufunc, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return dispatch(function, args, kwargs)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __lt__, __gt__, _ = _operators(np.less)
    __le__, __ge__, _ = _operators(np.less_equal)
    __neg__, __pos__, __abs__ = _unary(np.negative), _unary(np.positive), _unary(np.absolute)
    __invert__ = _unary(np.invert)

    def __eq__(self, other: Any) -> Any:
        return NotImplemented if other is None or type(other) is str else FUNCTIONS[np.equal](self, other)

    def __ne__(self, other: Any) -> Any:
        return NotImplemented if other is None or type(other) is str else FUNCTIONS[np.not_equal](self, other)

    sum, mean, prod = _method(np.sum), _method(np.mean), _method(np.prod)
    max, min, var, std = _method(np.max), _method(np.min), _method(np.var), _method(np.std)
    cumsum, cumprod, trace = _method(np.cumsum), _method(np.cumprod), _method(np.trace)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    all, any, nonzero = _method(np.all), _method(np.any), _method(np.nonzero)
    ravel, squeeze = _method(np.ravel), _method(np.squeeze)
    swapaxes, diagonal, repeat = _method(np.swapaxes), _method(np.diagonal), _method(np.repeat)
    take, dot, clip, round = _method(np.take), _method(np.dot), _method(np.clip), _method(np.round)
    astype, copy, conj = _method(np.astype), _method(np.copy), _unary(np.conjugate)

    def reshape(self, *shape: Any, order: str = "C") -> Self:
        """The same as `np.reshape`; the shape is a tuple or several numbers."""
        return FUNCTIONS[np.reshape](self, shape[0] if len(shape) == 1 else shape, order)  # type: ignore[no-any-return]

    def flatten(self, order: str = "C") -> Self:
        """The same as `np.ravel`, and always a copy."""
        if not isinstance(order, str):
            raise TypeError("flatten joins all axes, as in NumPy; to keep the first, write t.reshape(len(t), -1)")
        return self.ravel(order).copy()

    def transpose(self, *axes: Any) -> Self:
        """The same as `np.transpose`; the axes are a tuple or several numbers."""
        return FUNCTIONS[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)  # type: ignore[no-any-return]

    T = property(lambda self: self.transpose(), doc="The axes in reverse order.")
    mT = property(lambda self: self.swapaxes(-1, -2), doc="Each matrix of a stack, transposed.")

    def __getitem__(self, index: Any) -> Self:
        return FUNCTIONS[operator.getitem](self, index)  # type: ignore[no-any-return]

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError(
            "item assignment is not supported on Tensors. Build the result with np.where, np.stack "
            "or np.concatenate; to edit the values with no gradient, write t.data[index] = value"
        )

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d Tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        cure = (
            "Use np.stack([t1, t2]) for a list of Tensors, `array @ t` for array.dot(t), and df.to_numpy() before "
            "pandas meets it; wrap a SciPy function with autograd.primitive. For the values alone, use t.numpy()"
        )
        return np.array(self._leave("A Tensor was converted to an ndarray", cure), dtype)

    def __float__(self) -> float:
        cure = "Use np.exp(t) and its kin, not math, and np.stack to fill an array; for the value alone, t.item()"
        return float(np.asarray(self._leave("A Tensor was converted to a float", cure)).item())

    def __int__(self) -> int:
        return int(np.asarray(self._concrete("int()")).item())

    def __index__(self) -> int:
        if self.dtype.kind == "f":  # no value is read for this answer: NumPy 2.0 asks it of every exponent
            raise TypeError(f"a size or an index must be an integer, and this is {self.dtype}; use .astype(int)")
        return operator.index(self._concrete("a size, a slice or an index into a list or an ndarray"))

    def __round__(self, digits: int | None = None) -> Any:
        return round(np.asarray(self._concrete("round()")).item(), digits)

    def __bool__(self) -> bool:
        return bool(self._concrete("a branch (if, while, and, or)"))

    def __format__(self, spec: str) -> str:
        return format(self._concrete("a formatted string"), spec) if spec else str(self)

    def item(self) -> Any:
        """The one element, as a Python number."""
        value = self._concrete(".item()")
        if isinstance(value, np.floating):
            return float(value)  # far quicker than its .item()
        if value.size != 1:
            raise ValueError(f".item() needs one element, and the shape is {value.shape}; use .numpy()")
        return value.item()

    def tolist(self) -> Any:
        """The elements, as nested lists of Python numbers."""
        return self._concrete(".tolist()").tolist()

"""The stand-in for an array whose values change from call to call."""

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from ...arrays.hooks import tracing, transforming
from ...arrays.indexing import Index
from ...arrays.inputs import NUMBERS, as_written, value_of
from ...arrays.operand import Operand, operators, unary
from ...arrays.parts import written
from ...arrays.refusals import WRITABLE, refusal, scipy_caller
from ...arrays.tensor import Tensor
from ...engine.broadcasting import Value
from ...engine.graph import Static
from ...engine.modes import current
from ...engine.primitive import Primitive
from ...ops.shape import CAST
from .program import Var

if TYPE_CHECKING:
    from .trace import Trace

_VALUE_CURE = "Return the Tensor and read it outside"
_BRANCH_CURE = "Write it with autograd.cond, autograd.while_loop or np.where"


class Symbol:
    """What a stand-in points at, as a Tensor does at a Node: a variable of a trace, and an example of its values."""

    __slots__ = ("later", "out", "owner", "variable")
    needs_grad, name = False, None

    def __init__(self, owner: "Trace", variable: Var, example: Any, later: Any = None) -> None:
        self.owner, self.variable, self.out = owner, variable, example
        self.later = later  # the Version that is yet to make both; so far they have only the right shape and layout


class Traced(Operand):
    """Stands in for an ndarray, a NumPy scalar or a Python float, and carries that example value.

    The engine treats it as it does an ndarray: it is copied as it enters a graph, and can be viewed and written to.
    """

    __slots__ = ("home", "node", "source")

    def __init__(self, node: Symbol, home: object = None) -> None:
        self.node, self.source = node, None
        self.home = home or tracing()  # the innermost trace when it was made, which alone may write to it

    def symbol(self) -> Symbol:
        if self.source:
            self.source.refresh(self)
        return self.node

    def settled(self) -> "Traced":
        """Itself, with its variable and its example up to date."""
        if (symbol := self.symbol()).later:
            made, symbol.out = symbol.later.make(symbol.out)
            symbol.variable, symbol.later = made.variable, None
        return self

    if not TYPE_CHECKING:
        __class__ = property(attrgetter("node.out.__class__"))  # so that isinstance takes the branch that it would
        variable, example = property(attrgetter("node.variable")), property(attrgetter("node.out"))
        shape, dtype, size, ndim = (
            property(attrgetter(f"node.variable.{name}")) for name in ("shape", "dtype", "size", "ndim")
        )

    __add__, __radd__ = operators(np.add)
    __sub__, __rsub__ = operators(np.subtract)
    __mul__, __rmul__ = operators(np.multiply)
    __truediv__, __rtruediv__ = operators(np.divide)
    __pow__, __rpow__ = operators(np.power)
    __matmul__, __rmatmul__ = operators(np.matmul)
    __neg__ = unary(np.negative)

    def copy(self, order: Any = "C") -> "Traced":
        """Examples are never written to, so only a new layout needs a new one."""
        example = self.symbol().out
        if type(example) is not np.ndarray or (order == "K" and example.flags.forc):
            return Traced(self.node)
        example = np.asarray(self.settled().example, order=order.replace("K", "C"))
        return Traced(Symbol(self.node.owner, self.variable, example))

    def __copy__(self, memo: object = None) -> "Traced":
        return self.copy("K")

    __deepcopy__ = __copy__

    def astype(self, dtype: Any, order: str = "K", casting: Any = "unsafe", copy: bool = True) -> Any:
        if dtype == self.dtype and not self.variable.weak:
            return self.copy(order) if copy else self
        np.zeros((), self.dtype).astype(dtype, casting=casting)  # NumPy's own check
        return CAST(self, dtype=np.dtype(dtype), order=order)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if all(x.__class__ in NUMBERS for x in args):  # unlike an operator, a ufunc gives a NumPy scalar
            args = tuple(self.astype(self.dtype) if x is self else x for x in args)
        return super().__array_ufunc__(ufunc, method, *args, **kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Value:
        cure = "Write `import autograd.numpy as np`, and index a captured array X with np.take(X, rows, 0)"
        what = f"{scipy_caller() or 'NumPy'} asked for the values of an array that varies"
        values = np.array(self._leave(what, cure), dtype)
        values.setflags(write=bool(copy) or values.dtype != self.dtype)  # a write meant for this array would be lost
        return values

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.example, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        cure = "Build a new array with NumPy's functions; to clear a gradient, set it to None"
        return getattr(np.array(self._leave(f"the array attribute .{name} is not supported", cure))[()], name)

    def __hash__(self) -> int:
        return hash(self._concrete("hash()"))

    def __str__(self) -> str:
        return str(self._concrete("a string"))

    def __repr__(self) -> str:
        return repr(self._concrete("a string")) if tracing() else f"Traced({self.example!r})"

    def _concrete(self, what: str) -> Value:
        return self._leave(f"{what} needs a value that varies", _BRANCH_CURE if "branch" in what else _VALUE_CURE)

    def _leave(self, what: str, cure: str | None = None) -> Value:
        if (
            self.settled().variable.weak and self.variable.value is None
        ):  # a float argument or setting: compile for this very value
            self.node.owner.pin(self)
        elif self.variable.varies():
            self.node.owner.refuse(what, cure or _VALUE_CURE)
        value: Value = self.example
        return value

    def _layout(self) -> Value:
        value: Value = self.example
        return value

    def _on(self, node: Symbol) -> "Traced":
        return Traced(node)

    def _moved(self, node: Symbol, op: Primitive, indices: Sequence[Value], static: Static, records: bool) -> Symbol:
        return op.apply((Traced(node), *indices), static).node

    def _accept(self, value: Any) -> "Traced":
        if isinstance(value := as_written(value, self.dtype), Tensor):
            if value.requires_grad and current().recording:
                raise refusal("A Tensor was written into an ndarray", WRITABLE[transforming()], transforming())
            value = value_of(value)
        value = value.astype(self.dtype)
        return value if type(value) is Traced else self.node.owner.take(value)

    def _put(self, at: Index, value: Any) -> None:
        self.node = written(self, [(at, value)]).node  # type: ignore[arg-type,attr-defined]

    def _become(self, node: Symbol) -> None:
        self.node = node

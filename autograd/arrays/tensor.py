"""The public Tensor: the engine's, with an ndarray's methods, views and writes.

No array in a graph can be reached from user code, so no later edit can alter a gradient: `.data` and `.grad` lend out
copies.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, DTypeLike

from .. import engine
from ..engine.broadcasting import Value
from ..engine.graph import Node, Static, backpropagate, conjugated
from ..engine.modes import MODE, current
from ..engine.primitive import Primitive, node_of
from ..engine.rules import SUM, UFUNCS
from . import copies, labels
from . import writes as writes  # which signs up the square brackets
from .caller import is_assigning, is_calling
from .complex import check_real
from .dispatch import FUNCTIONS
from .drafts import DRAFT, write
from .history import LOST, VARIABLES, ancestry, is_live, linked
from .hooks import engine_pull, transforming
from .indexing import Index
from .inputs import as_operand, as_written, check_dtype, snapshot, value_of
from .labels import HELD
from .loans import Loan, edited
from .operand import Operand, typed
from .parts import Part, grad_of
from .refusals import refusal
from .standing import add_lacking, class_of, hash_of
from .thrift import LARGE, note
from .ties import selects
from .views import View, base_of, view_of


def _function(name: str) -> Callable[[Tensor], Tensor]:
    def method(self: Tensor) -> Tensor:
        return FUNCTIONS[getattr(np, name, name)](self)

    method.__name__, method.__doc__ = name, f"The {name} of each element."
    return method


class Tensor(Operand, engine.Tensor):
    """An array that records the operations done to it, for `backward` to differentiate.

    `data` is copied. Integers become float64 if `requires_grad` is set. Compute with NumPy's operators,
    indexing, methods and functions, such as `np.tanh(t)`. The `name` shows in pictures and errors.
    """

    __slots__ = ("__weakref__", "_lent_grad")

    def __init__(
        self, data: ArrayLike, requires_grad: bool = False, *, dtype: DTypeLike | None = None, name: str | None = None
    ) -> None:
        if not isinstance(requires_grad, (bool, np.bool_)):
            raise TypeError(f"requires_grad is True or False, not {requires_grad!r}; pass dtype and name by keyword")
        if isinstance(data, Tensor | list | tuple) and isinstance(data := as_operand(data), Tensor):
            data._keep_gradient("Tensor(t) starts a new graph", "Use t itself, or Tensor(t.detach())")
        value = value_of(data)
        if dtype is None:
            dtype = np.float64 if requires_grad and value.dtype.kind in "iub" else value.dtype
        check_dtype(np.dtype(dtype))
        value = value.astype(dtype, order="C")
        self.node, self.source = Node(value if value.ndim else value[...]), None
        self.node.name = name
        self._lent_grad: Value | None = None
        if requires_grad:
            self.requires_grad = True

    def backward(self, gradient: ArrayLike | None = None) -> None:
        """Set `.grad` on every Tensor that this one was made from. Leaves add to the `.grad` they have.

        A Tensor with more than one element needs the incoming `gradient`, in its own shape.
        """
        mode = current()
        root = node_of(self) if mode.hook or self.source else self.node
        if mode.blocks and transforming():
            raise RuntimeError("backward() cannot run inside grad or its kin; nest another grad instead")
        if not root.needs_grad:
            raise RuntimeError(
                "backward() found no graph. Compute outside no_grad(), from inputs made with requires_grad=True; "
                "under no_grad(), update those with `w -= step`, as `w = w - step` gives a constant"
            )
        if mode.hook:
            for node in ancestry([root]):
                mode.hook.writing(tensor_on(node))
        if gradient is not None:
            backpropagate(root, conjugated(conformed(gradient, root.out, "the gradient")), engine_pull())
        elif root.out.dtype.kind == "c" and root.out.size == 1:
            check_real(root.out)
        else:
            super().backward()
        if mode.hook and (trace := mode.hook.tracer()):
            trace.swept(ancestry([root]))

    def detach(self) -> Tensor:
        """The same values, with no graph."""
        return wrap(node_of(self).out)

    exp, log, sqrt, tanh, sigmoid, relu = map(_function, ("exp", "log", "sqrt", "tanh", "sigmoid", "relu"))

    def numpy(self) -> Value:
        """A copy of the values."""
        return np.array(self._concrete(".numpy()"))

    @property
    def data(self) -> Value:
        """The values. Edits change this Tensor from now on, but no graph that is already recorded."""
        here = self._here()
        if view := view_of(here):
            return view.of(view.base.data)
        if not isinstance(here.source, Loan):
            here.source = Loan(here._lend("data", node_of(here).out))
        return here.source.array

    @data.setter
    def data(self, data: ArrayLike) -> None:
        loan = self._here().source
        if not (isinstance(loan, Loan) and data is loan.array):  # as it is after `t.data -= step`
            store(self, conformed(stored(data), self.node.out, "the new data"))

    @property
    def grad(self) -> Any:
        """The gradient from `backward`: an ndarray of this Tensor's shape and dtype, or None."""
        here = self._here()
        node = here._latest()
        if node.grad is not None and node.grad is not here._lent_grad:
            node.grad = here._lent_grad = here._lend("grad", grad_of(node) if type(node.grad) is Part else node.grad)
        return node.grad

    @grad.setter
    def grad(self, grad: ArrayLike | None) -> None:
        here = self._to_write() if MODE.get().blocks else self
        node = here._latest() if here.source else here.node
        if grad is None:
            node.grad = here._lent_grad = None
        elif type(grad) in (int, float) and grad == 0:
            node.grad = np.zeros(here.shape, here.dtype)
        elif grad is not node.grad:
            node.grad = conformed(grad, node.out, "the new grad")

    def _latest(self) -> Node:
        """Its Node, without a refresh. So a view keeps its gradient after its base has changed, until it is read."""
        here = self._here() if MODE.get().blocks else self
        return here.source.node if type(here.source) is View else here.node

    def _lend(self, attribute: str, value: Value) -> Value:
        array = _own_array(value)
        if hook := current().hook:
            hook.lending(self, attribute, array)
        return array

    @property
    def requires_grad(self) -> bool:
        """Whether operations on this Tensor are recorded. Set it to False to freeze a leaf."""
        here = self._here()
        if view := view_of(here):
            view.follow()
        node = here._latest()
        return node.needs_grad and node.op is not LOST

    @requires_grad.setter
    def requires_grad(self, flag: bool) -> None:
        if flag and self.dtype.kind not in "fc":
            raise TypeError(f"a Tensor of dtype {self.dtype} cannot have a gradient; use a float dtype")
        here, node = self._here(), node_of(self)
        if node.parents and not flag:
            raise RuntimeError("only a leaf can stop requiring a gradient; use t.detach()")
        if flag and not here.requires_grad and (node.op is LOST or view_of(here) or not node.out.ndim):
            here.node, here.source = Node(_own_array(node.out)), None  # a leaf is an array of its own
            here.node.name, here.node.grad = node.name, grad_of(node)
        if not (flag and node.parents) and here.node.op is not LOST:
            here.node.needs_grad = bool(flag)

    @property
    def name(self) -> str | None:
        """What pictures, errors and `explain` call this Tensor."""
        return self._latest().name

    @name.setter
    def name(self, name: str | None) -> None:
        (self._latest() if self.source or MODE.get().blocks else self.node).name = name

    if not TYPE_CHECKING:
        ndim = property(attrgetter("node.out.ndim"))

        @property
        def size(self):
            if is_calling(sys._getframe(1)):
                raise TypeError("t.size is the number of elements, as in NumPy; for t.size(0), write t.shape[0]")
            return self.node.out.size

    def __repr__(self) -> str:
        values = np.array2string(np.asarray(self._concrete("a string")), separator=", ", prefix="Tensor(")
        dtype = "" if self.dtype in (np.float64, np.int64, np.bool_) else f", dtype={self.dtype}"
        needs_grad = ", requires_grad=True" if self.requires_grad else ""
        return f"Tensor({values}{dtype}{needs_grad}{'' if self.name is None else f', name={self.name!r}'})"

    def __str__(self) -> str:
        """Inside a transform, one with no graph is an array that the program made, and prints as such."""
        return str(self._concrete("a string")) if transforming() and not self.requires_grad else repr(self)

    flags = property(lambda self: self._concrete(".flags")[...].flags, doc="As `ndarray.flags`, to be read.")
    strides = property(lambda self: self._concrete(".strides").strides, doc="As `ndarray.strides`.")

    # The ways out

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Value:
        if self.dtype.kind in "fc" and is_assigning(sys._getframe(1)):  # and so is not the index
            return np.array(self._written(dtype), dtype)
        values = super().__array__(dtype, copy)
        if copy or values.dtype != self.dtype or not values.ndim or self.requires_grad:
            return values
        return np.asarray(self.data)  # the program takes it for an array, and SciPy may write to it as `output=`

    def _keep_gradient(self, what: str, cure: str | None) -> None:
        if current().recording and self.requires_grad:
            raise refusal(what, cure, transforming())

    def _concrete(self, what: str) -> Value:
        value = (node_of(self) if self.source or MODE.get().hook else self.node).out
        return value._concrete(what) if isinstance(value, Operand) else value

    def _read(self, what: str) -> Value:
        if (MODE.get().blocks and transforming()) or (VARIABLES and is_live(self.node)):
            self._keep_gradient(f"{what} was called inside grad", f"To log it, write t.detach(){what}")
        return self._concrete(what)

    def _leave(self, what: str, cure: str | None = None) -> Value:
        self._keep_gradient(what, cure)
        value = node_of(self).out
        return value._leave(what, cure) if isinstance(value, Operand) else value

    # Inside a transform, a Tensor stands for a NumPy value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return class_of(self, sys._getframe(1)) if MODE.get().blocks and transforming() else type(self)

    def __hash__(self) -> int:
        return hash_of(self) if MODE.get().blocks and transforming() else id(self) >> 4

    # What the engine needs

    def _copy_constants(self, operands: Sequence[Any], values: list[Any], parents: dict[int, Node]) -> bool:
        for k, x in enumerate(operands):
            if k in parents or type(x) is float or type(x) is int:
                continue
            if type(x) is not ndarray:
                if isinstance(x, Tensor) or type(x) is bool:
                    continue
                if getattr(x, "__array_ufunc__", True) is None:  # NumPy's sign that it is for this one to operate
                    return False
                if hasattr(x, "iloc"):
                    labels.hold(x, x.axes)  # so that `_result` looks for labels
            x = typed(x, self) if type(x) is complex else snapshot(x) if current().recording else as_operand(x)
            if type(x) is Tensor:  # as a list of them has just become
                parents |= {k: x.node} if x.node.needs_grad else {}
                x = x.node.out
            values[k] = x
        return True

    def _result(self, node: Node, op: Primitive, operands: Sequence[Any]) -> Tensor:
        if parents := node.parents:
            others = len(operands) - len(parents)
            if others and (others > 1 or not (type(operands[0]) in _NO_TENSORS or type(operands[-1]) in _NO_TENSORS)):
                for k, x in enumerate(operands):
                    if k not in parents and isinstance(x, Tensor):
                        node.constants += ((k, constant := x._latest()),)
                        selects(constant)  # if it is a mask, it has now met a gradient
            for k in parents:
                if parents[k].op is not LOST:
                    break
            else:
                node = Node(node.out, LOST)
            if (mode := MODE.get()).hook and (hook := current().hook):
                hook.recorded(node)
            elif mode.blocks and getattr((parents[0] if op is SUM else node).out, "nbytes", 0) >= LARGE:
                note(node)
        tensor = _new(Tensor)
        tensor.node = node
        tensor.source = tensor._lent_grad = None
        return labels.carry(getattr(np, op.name), tensor, *operands) if HELD and op in _OPERATORS else tensor

    # What views and writes need

    @staticmethod
    def _on(node: Node) -> Tensor:
        tensor = _new(Tensor)
        tensor.node = node
        tensor.source = tensor._lent_grad = None
        return tensor

    def _here(self) -> Self:
        hook = current().hook
        return self if hook is None else hook.stand_in(self)

    def _to_write(self) -> Self:
        hook = current().hook
        if hook is None:
            return self
        hook.writing(here := hook.stand_in(self))
        return here

    def _layout(self) -> Value:
        out = self.node.out
        return out._layout() if isinstance(out, Operand) else out

    def _moved(self, node: Node, op: Primitive, indices: Sequence[Value], static: Static, records: bool) -> Node:
        values = (node.out, *indices)
        new = linked(op.apply(values, static), op, values, static, {0: node} if records and node.needs_grad else {})
        if node.parents and self.source is not DRAFT and node.out.nbytes >= LARGE:
            note(new)
        return new

    def _accept(self, value: Any) -> Any:
        recording = current().recording
        if recording and self.node.op is None and self.node.needs_grad:
            raise RuntimeError(
                "a leaf that needs a gradient, or a view of one, cannot be written to while recording. "
                "Update it under `with no_grad():`, or write into a copy: y = x.copy()"
            )
        value = as_written(value, self.dtype)
        if not isinstance(value, Tensor):
            return wrap(value.astype(self.dtype))
        if self.dtype.kind in "iub":
            value._keep_gradient(
                f"A Tensor was written into one of dtype {self.dtype}", "Start it with floats: 20.0 for 20"
            )
        return value.astype(self.dtype) if value.dtype != self.dtype else value if recording else value.detach()

    def _put(self, at: Index, value: Tensor) -> None:
        write(self, at, node_of(value))

    def _become(self, node: Node) -> None:
        old = self.node
        if old.op is None and not node.needs_grad:  # a leaf keeps its Node, where older graphs will leave its gradient
            node = edited(old, node.out)
        if node.name is not old.name:  # setting it costs a Node 200 bytes
            node.name = old.name
        self.node, self.source = node, None

    # Copies

    __getstate__, __setstate__, __reduce_ex__ = copies.state_of, copies.restore, copies.reduce
    __copy__, __deepcopy__ = copies.shallow, copies.deep


add_lacking(Tensor)
_new = object.__new__
_NO_TENSORS = {float, int, ndarray}
_OPERATORS = {*UFUNCS.values()}
tensor_on = Tensor._on


def wrap(value: Value) -> Tensor:
    """A Tensor with no graph around a value that nobody will write to, unchecked and uncopied."""
    return tensor_on(Node(value))


def _own_array(value: Value) -> Value:
    return value[...].copy("K") if isinstance(value, Operand) else np.array(value)


def conformed(data: Any, like: Value, what: str) -> Value:
    """A private copy of `data` in the dtype of `like`; the shape must match."""
    value = value_of(data)
    if value.shape != like.shape:
        raise ValueError(f"{what} has shape {value.shape}, and the Tensor has shape {like.shape}")
    return value.astype(like.dtype, order="C", casting="same_kind")


def stored(data: Any) -> Value:
    """The values of `data`, to be stored in another Tensor. Inside `grad` that would cut the gradient."""
    if isinstance(data := as_operand(data), Tensor) and transforming():
        data._keep_gradient("A Tensor was stored into another inside grad", "Use nn.functional_call, or t.detach()")
    return value_of(data)


def store(tensor: Tensor, value: Value) -> None:
    """Give a Tensor new values of its own shape and dtype, which nobody will write to."""
    here = tensor._to_write()
    if view_of(here):
        here.data[...] = value
    else:
        here.node, here.source = edited(here.node, value), None


def restorer(tensor: Tensor) -> Callable[[], None]:
    """A function that gives a Tensor, or the base of a view, back its present values and graph, uncopied."""
    base = base_of(tensor._here())
    node = node_of(base)
    values = node.out

    def restore() -> None:
        if node_of(base) is not node or node.out is not values:
            base.node, base.source, node.out = node, None, values

    return restore


def lent(tensor: Tensor, attribute: str) -> Value | None:
    """The array that a Tensor has given out as its "data" or "grad", if it still goes by that."""
    if attribute == "grad":
        return tensor._lent_grad if tensor._lent_grad is tensor.node.grad else None
    return tensor.source.array if isinstance(tensor.source, Loan) else None


def unlent_grad(tensor: Tensor) -> Any:
    """The gradient, as an array that the user has not been given; None if the Tensor is frozen."""
    here = tensor._here()
    g: Any = grad_of(here._latest()) if here.node.needs_grad else None
    is_lent = g is not None and g is here._lent_grad
    return g.copy() if is_lent else g

"""Tensor: an array that records the operations done to it."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .broadcasting import Value
from .graph import Node, backpropagate, chain_rule
from .modes import current
from .primitive import Handle, Primitive, node_of
from .rules import ADD, DIVIDE, MATMUL, MULTIPLY, NEGATIVE, POWER, SUBTRACT, SUM, UFUNCS


class Tensor(Handle):
    """Compute, as in `np.tanh(x @ w).sum()`, call `backward()`, and step: `w.data = w.data - 0.1 * w.grad`."""

    __slots__ = ()

    def __init__(self, data: ArrayLike, requires_grad: bool = False) -> None:
        values = np.array(data)[()]  # with no axes, a NumPy scalar, which is far quicker
        self.node, self.source = Node(values * 1.0 if requires_grad else values), None  # integers become floats
        self.node.needs_grad = requires_grad

    def backward(self) -> None:
        """Set `.grad` on every Tensor that this number was made from. Leaves add to the `.grad` they have."""
        root, hook = node_of(self), current().hook
        if not root.needs_grad:
            raise RuntimeError("backward() found no graph. Start from requires_grad=True, and change only `.data`")
        if root.out.size != 1:
            raise ValueError(f"backward() needs a scalar, and the shape is {self.shape}. Reduce it with .sum()")
        seed = np.ones(self.shape, self.dtype) if self.shape else self.dtype.type(1)  # its slope by itself
        backpropagate(root, seed, hook.pull if hook else chain_rule)

    @property
    def data(self) -> Value:
        """The values. They are read-only, since graphs may hold them; assign new ones."""
        return np.broadcast_to(node_of(self).out, self.shape)[()]

    @data.setter
    def data(self, data: ArrayLike) -> None:
        if self.node.op:
            raise RuntimeError("only a leaf can be given new values")
        self.node.out = np.broadcast_to(data, self.shape).astype(self.dtype, casting="same_kind")[()]

    @property
    def grad(self) -> Any:
        """The gradient from `backward`, read-only, or None. Set it to None before each pass, or they add up."""
        return None if self.node.grad is None else np.broadcast_to(self.node.grad, self.shape)[()]

    @grad.setter
    def grad(self, grad: ArrayLike | None) -> None:
        self.node.grad = None if grad is None else np.full(self.shape, grad, self.dtype)

    shape, dtype = property(attrgetter("node.out.shape")), property(attrgetter("node.out.dtype"))

    def sum(self, axis: int | None = None, *, keepdims: bool = False, out: None = None) -> Self:
        axes = range(len(self.shape)) if axis is None else axis
        return SUM(self, axis=np.lib.array_utils.normalize_axis_tuple(axes, len(self.shape)), keepdims=keepdims)

    def __add__(self, other: Any) -> Self:
        return ADD.apply((self, other))

    def __sub__(self, other: Any) -> Self:
        return SUBTRACT.apply((self, other))

    def __mul__(self, other: Any) -> Self:
        return MULTIPLY.apply((self, other))

    def __truediv__(self, other: Any) -> Self:
        return DIVIDE.apply((self, other))

    def __pow__(self, other: Any) -> Self:
        return POWER.apply((self, other))

    def __matmul__(self, other: Any) -> Self:
        return MATMUL.apply((self, other))

    def __neg__(self) -> Self:
        return NEGATIVE.apply((self,))

    # For `2 * t`, Python asks the Tensor on the right.
    __radd__, __rsub__, __rmul__, __rtruediv__, __rpow__, __rmatmul__ = (
        lambda self, other, op=op: op.apply((other, self)) for op in (ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MATMUL)
    )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """NumPy calls this for `np.tanh(t)` and for `array * t`."""
        op = UFUNCS.get(ufunc)
        return op.apply(operands) if op and method == "__call__" and not options else NotImplemented

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Value:
        raise TypeError("the engine has no rule for this. Use operators and sum(), or t.data if no gradient is needed")

    def __bool__(self) -> bool:
        return bool(self.data)

    def __repr__(self) -> str:
        return f"Tensor({self.data})"

    def _copy_constants(self, operands: Sequence[Any], values: list[Any], parents: dict[int, Node]) -> bool:
        values[:] = [v if isinstance(x, Tensor | float | int) else np.array(x) for x, v in zip(operands, values)]  # noqa: B905
        return True

    def _result(self, node: Node, op: Primitive, operands: Sequence[Any]) -> "Tensor":
        tensor = object.__new__(Tensor)
        tensor.node, tensor.source = node, None
        return tensor

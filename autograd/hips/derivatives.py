"""HIPS's operators and primitives. A rule means the same to both engines, as our sweep carries HIPS's gradient."""

from builtins import dict, isinstance, list, tuple  # noqa: F401, UP029  # for `builtins`: Python's own hold Tensors
from functools import partial, wraps
from itertools import count
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..arrays.inputs import as_operand, holds_operands
from ..arrays.tensor import Tensor
from ..engine.broadcasting import unbroadcast
from ..inspection import gradcheck
from ..transforms import custom, derivatives
from ..transforms.derivatives import Function, jvp, real_only, vjp
from ..transforms.jacobians import hessian, jacobian  # noqa: F401
from ..transforms.tree import leaves, leaves_like, rebuild, tree_map

__all__ = ["elementwise_grad", "grad_and_aux", "hessian_tensor_product", "hessian_vector_product", "make_hvp"]
__all__ += ["make_jvp", "make_vjp", "tensor_jacobian_product", "vector_jacobian_product"]
ArrayBox, DictBox = Tensor, type("DictBox", (), {})  # no dict is ever in a box


def _at(operator: Function, fun: Function, argnum: Any, /, *args: Any, **kwargs: Any) -> Any:
    def f(x: Any) -> Any:  # of what `argnum` picks, alone
        picked = {k % len(args): item for k, item in zip(leaves(argnum), leaves_like(argnum, x, "x"), strict=True)}
        return fun(*(picked.get(k, item) for k, item in enumerate(args)), **kwargs)

    return operator(f, real_only(tree_map(args.__getitem__, argnum)))


def _operator(operator: Function) -> Function:
    """From a function of `(f, x)`, one that is called as `operator(fun, argnum)(*args)`."""
    return lambda fun, argnum=0, **options: partial(_at, partial(operator, **options), fun, argnum)


@_operator
def make_vjp(f: Function, x: Any) -> tuple[Function, Any]:
    value, pullback = vjp(f, x)
    return lambda g: pullback(real_only(g))[0], value


def vector_jacobian_product(fun: Function, argnum: Any = 0) -> Function:
    return lambda *args, **kwargs: make_vjp(fun, argnum)(*args[:-1], **kwargs)[0](args[-1])


tensor_jacobian_product = vector_jacobian_product
grad = _operator(lambda f, x: derivatives.grad(f)(x))
value_and_grad = _operator(lambda f, x: derivatives.value_and_grad(f)(x))
grad_and_aux = _operator(lambda f, x: derivatives.grad(f, has_aux=True)(x))
elementwise_grad = _operator(lambda f, x: grad(lambda x: sum(map(np.sum, leaves(f(x)))))(x))
make_jvp = _operator(lambda f, x: lambda v: jvp(f, [x], [v]))
make_jvp_reversemode = _operator(lambda f, x: lambda v: jvp(f, [x], [v])[1])
make_hvp = _operator(lambda f, x: make_vjp(grad(f))(x))
hessian_vector_product = hessian_tensor_product = lambda f, argnum=0: vector_jacobian_product(grad(f, argnum), argnum)
check_grads = _operator(lambda f, x, modes=None, order=2: gradcheck(f, x, order=order))  # the modes share their rules


def primitive(f: Function) -> Function:
    """Make `f`, which returns one array, a black box for `defvjp` to give derivatives to."""
    makers: list[tuple[int, Function | None]] = []

    @wraps(f, updated=())
    def black_box(*args: Any, **kwargs: Any) -> Any:
        if not holds_operands(given := leaves((args, kwargs))):
            return f(*args, **kwargs)
        numbers = rebuild((args, kwargs), count())
        places = [k for k, x in enumerate(given) if type(x) is np.ndarray or holds_operands([x])]

        def call(function: Function, *values: Any) -> Any:
            args, kwargs = tree_map((dict(enumerate(given)) | dict(zip(places, values, strict=True))).get, numbers)
            return function(*args, **kwargs)

        def rule(place: int, g: Any, out: Any, *values: Any) -> Any:
            for k, maker in makers:
                if place in (own := leaves(numbers[0][k : k + 1])):
                    shares = call(partial(maker, out), *values)(g) if maker else vspace(args[k]).zeros()
                    return leaves_like(numbers[0][k], shares, "the gradient")[own.index(place)]
            raise TypeError(f"{black_box.__name__} has no derivative by one of its arguments. Give it one with defvjp.")

        op = custom.primitive(partial(call, f), *(partial(rule, k) for k in places), name=black_box.__name__)
        return op(*(given[k] for k in places))

    vars(black_box).update(makers=makers)
    return black_box


def defvjp(fun: Any, *makers: Function | None, argnums: Any = None) -> None:
    """For each argument, `maker(ans, *args, **kwargs)` gives a function from the result's gradient to its own."""
    fun.makers[:] = zip(count() if argnums is None else argnums, makers, strict=False)


def defjvp(fun: Function, *rules: Any, argnums: Any = None) -> None:
    """Does nothing, as forward mode comes from the rules of `defvjp`."""


def vspace(value: Any) -> SimpleNamespace:
    """The `zeros()` and `ones()` of a tree of arrays."""
    filled = lambda n: tree_map(lambda x: np.full(np.shape(x), n, np.result_type(x, 1.0)), value)  # noqa: E731
    return SimpleNamespace(zeros=partial(filled, 0), ones=partial(filled, 1))


def unbroadcast_f(target: Any, f: Function) -> Function:
    return lambda g: unbroadcast(f(g), as_operand(target))

"""cond and while_loop give what Python's `if` and `while` give, eagerly and compiled."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nn
from autograd import (
    Tensor,
    TraceError,
    checkpoint,
    cond,
    explain,
    grad,
    hessian,
    jacobian,
    jit,
    scan,
    value_and_grad,
    vmap,
    while_loop,
)


def power(x, n):
    return while_loop(lambda c: c[0] < n, lambda c: (c[0] + 1, c[1] * x), (0, 1.0))[1]


def root(a):
    return while_loop(lambda x: abs(x * x - a) > 1e-14 * a, lambda x: (x + a / x) / 2, a)


def endless(x):
    return while_loop(lambda y: y == y, np.sin, x)


def test_one_program_serves_every_length(backend):
    def both(x, n):
        return *value_and_grad(power)(x, n), grad(grad(power))(x, n)

    compiled, x = jit(both, backend), 1.0001
    for n in (0, 3, 1, 2, 5000):
        assert_allclose(compiled(x, np.array(n)), [x**n, n * x ** (n - 1), n * (n - 1) * x ** (n - 2)], 1e-11)
    assert compiled.compilations == 1
    if backend == "native":
        assert "each step of" not in compiled.source  # no loop is left to Python


def test_a_long_tape():
    x, n = 1 + 1e-7, 3_000_000
    assert jit(grad(power), "native")(x, np.array(n)) == pytest.approx(n * x ** (n - 1), 1e-8)


def test_third_order(maybe_jit):
    third = maybe_jit(grad(grad(grad(power))))
    for n in (5, 0, 3):
        assert third(1.5, np.array(n)) == pytest.approx(n * (n - 1) * (n - 2) * 1.5 ** (n - 3))


def test_each_row_has_its_own_test(maybe_jit):
    a = np.array([2.0, 0.01, 900.0])
    assert_allclose(maybe_jit(vmap(value_and_grad(root)))(a), [a**0.5, 0.5 / a**0.5])
    assert_allclose(maybe_jit(grad(lambda a: vmap(root)(a).sum()))(a), 0.5 / a**0.5)
    assert_allclose(maybe_jit(vmap(grad(power), (None, 0)))(2.0, np.array([0, 3, 1])), [0, 12, 1])


def test_jacobians(maybe_jit):
    def cubes(x):
        return while_loop(lambda y: y.sum() < 30, lambda y: y * x, x)

    x = np.array([2.0, 3.0])
    assert_allclose(maybe_jit(jacobian(cubes))(x), np.diag(3 * x**2))
    assert_allclose(maybe_jit(hessian(lambda x: cubes(x).sum()))(x), np.diag(6 * x))


def test_a_body_with_a_numpy_call(maybe_jit):
    def inverse(a):  # Newton's method for a @ x = 1
        step = lambda x: x - np.linalg.solve(a, a @ x - 1)  # noqa: E731
        return while_loop(lambda x: abs(a @ x - 1).max() > 1e-9, step, np.zeros(2)).sum()

    assert_allclose(maybe_jit(grad(inverse))(np.diag([2.0, 4.0])), -np.outer([0.5, 0.25], [0.5, 0.25]))


def grow(y, x):
    return while_loop(lambda y: y < 3, lambda y: y * abs(x), y)


TRAPS = {  # each is x**2 at x = 2, and must not run at x = -1
    "NaN": lambda x: np.sqrt(x) ** 4,
    "index": lambda x: np.stack([x, x * x])[np.where(x > 0, 1, 7)],
    "matrix": lambda x: np.linalg.cholesky(x * np.eye(2))[0, 0] ** 4,
    "check": lambda x: x * x + 0 * nn.cross_entropy(np.stack([x, x])[None], np.where(x > 0, 1, 7)[None]),
    "endless": lambda x: grow(x, x),
    "endless in a scan": lambda x: scan(lambda c, _: (grow(c, x), c), x, length=2)[0],
}


@pytest.mark.parametrize("trap", TRAPS)
def test_a_branch_that_is_not_taken_contributes_nothing(trap, maybe_jit):
    def f(x):
        return cond(x > 0, lambda: TRAPS[trap](x), lambda: 3 * x)

    compiled = maybe_jit(value_and_grad(f))
    assert_allclose([compiled(np.array(x)) for x in (-1.0, 2.0)], [(-3, 3), (4, 4)])
    assert getattr(compiled, "compilations", 1) == 1
    assert_allclose(maybe_jit(vmap(value_and_grad(f)))(np.array([-1.0, 2.0])), [(-3, 4), (3, 4)])


def test_nor_does_a_body_that_never_runs_or_a_loop_on_constants(maybe_jit):
    def f(x):
        y = while_loop(lambda y: y > 0, lambda y: y - np.log(x) - endless(x), x)
        return cond(x > 0, lambda: endless(1.0), lambda: 2 * y)

    assert maybe_jit(value_and_grad(f))(np.array(-1.0)) == (-2, 2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nor_does_what_was_computed_for_it_alone(maybe_jit):
    def f(x):
        y = np.sqrt(x)
        return cond(x > 0, lambda y: y, lambda y: x, y) + while_loop(lambda z: z > 3, lambda z: z - y, x)

    x = np.array([-1.0, 0.0, 4.0])
    assert [maybe_jit(grad(f))(x_k) for x_k in x] == [2, 2, 1]
    mapped = vmap(lambda x, y: cond(x > 0, lambda: y, lambda: x))
    assert maybe_jit(grad(lambda x: mapped(x, np.sqrt(x)).sum()))(x).tolist() == [1, 1, 0.25]


def test_a_tie_takes_the_side_of_the_test(maybe_jit):
    def sigmoid(z):
        return cond(z >= 0, lambda z: 1 / (1 + np.exp(-abs(z))), lambda z: 1 - 1 / (1 + np.exp(-abs(z))), z)

    assert maybe_jit(grad(sigmoid))(np.array(0.0)) == 0.25


def test_captured_parameters_and_float32(maybe_jit):
    w = Tensor(np.float32([2, 3]), requires_grad=True)

    @maybe_jit
    def step(x):
        w.grad = None
        y = while_loop(lambda y: y.sum() < 30, lambda y: y * w, x)
        cond(y[0] > y[1], np.sum, lambda y: -y.sum(), y).backward()
        return y

    for x, gradient in (([1, 1], [-12, -27]), ([10, 1], [40, 6]), ([20, 1], [20, 1])):
        assert step(np.float32(x)).dtype == w.grad.dtype == np.float32
        assert w.grad.tolist() == gradient


def test_a_float_argument_is_a_number_in_a_carry_and_in_a_test(maybe_jit):
    def f(x, first):
        grown = while_loop(lambda c: c < 5, lambda c: c * x, first)
        halved = while_loop(lambda c: c > first, lambda c: c / 2, 1.0)
        return grown, halved, scan(lambda c, _: (c * x, None), first, length=2)[0]

    compiled = maybe_jit(f)
    for first, expected in ((0.5, (8, 0.5, 2)), (6.0, (6, 1, 24))):
        assert (results := compiled(np.float32(2), first)) == expected
    assert results[2].dtype == np.float32 and getattr(compiled, "compilations", 1) == 1


def test_a_carry_that_is_not_used_may_have_an_infinite_slope(maybe_jit):
    def f(x):
        return while_loop(lambda c: c[0] < 3, lambda c: (c[0] * x, np.sqrt(0 * c[1])), (x, x))[0]

    assert maybe_jit(grad(f))(1.5) == 3 * 1.5**2


def test_a_branch_that_is_taken_raises_its_error(maybe_jit):
    pick = maybe_jit(lambda x, i: cond(i > 0, lambda: x[i], lambda: x[0]))
    assert pick(np.array([1.0, 2.0]), np.array(-5)) == 1
    with pytest.raises(IndexError):
        pick(np.array([1.0, 2.0]), np.array(5))


def test_trees_writes_and_views(maybe_jit):
    def body(c):
        c["u"][c["i"]] += c["u"][c["i"] - 1]
        return {"i": c["i"] + 1, "u": c["u"], "nothing": None}

    def f(u):
        u = u * 1
        tail = u[1:]
        u[1] = 5
        picked = cond(u[0] > 0, lambda: {"a": tail, "b": None}, lambda: {"b": None, "a": -tail})
        picked["a"][0] = 9
        return picked["a"], tail, while_loop(lambda c: c["i"] < 3, body, {"i": 1, "u": u, "nothing": None})["u"], u

    assert [y.tolist() for y in maybe_jit(f)(np.ones(3))] == [[9, 1], [5, 1], [1, 6, 7], [1, 5, 1]]


def test_explain_writes_them_out():
    def f(x):
        return cond(x > 1, root, np.negative, x)

    exec(explain(f, 4.0), module := {})
    for x, expected in ((900.0, (30, 1 / 60)), (-2.0, (2, -1))):
        value, (slope,) = module["value_and_grad"](x)
        assert_allclose((value, slope), expected)


def test_the_refusal_of_a_branch_names_them():
    def halve(x):
        while x > 1:
            x = x / 2

    with pytest.raises(TraceError, match=r"autograd\.cond, autograd\.while_loop"):
        jit(halve)(np.array(3.0))


def test_what_cannot_be_traced_is_refused_with_nothing_changed():
    seen, array = [], np.zeros(2)
    for branch, message in [
        (lambda x, a: x[:1], r"branches give float64 \(1,\) and float64 \(2,\)"),
        (lambda x, a: x.astype(np.float32), "branches give float32"),
        (lambda x, a: x.reshape(3), "raised ValueError"),
        (lambda x, a: seen.append(1) or x, "changed"),
        (lambda x, a: x.__iadd__(1), "changes something from outside"),
        (lambda x, a: x + a.__iadd__(1), "changed"),
    ]:
        with pytest.raises(TraceError, match=message):
            jit(lambda x, f=branch: cond(x[0] < 0, f, lambda x, a: x, x * 1, array), "numpy")(np.ones(2))
    assert not seen and not array.any()


def test_a_branch_cannot_change_a_parameter_or_its_gradient():
    w = Tensor(np.ones(2), requires_grad=True)
    w.grad, opt = np.ones(2), nn.SGD([w], 0.1)
    edits = lambda: w.grad.fill(0), lambda: setattr(w, "requires_grad", False)
    for change in (opt.step, opt.zero_grad, lambda: w.sum().backward(), *edits):
        with pytest.raises(TraceError, match="changes something from outside"):
            jit(lambda x, change=change: cond(x > 0, change, lambda: None), "numpy")(np.array(-1.0))
    assert w.data.tolist() == w.grad.tolist() == [1, 1] and w.requires_grad


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: cond(x > 0, np.sin, np.cos, x), "one truth value"),
        (lambda x: cond(np.any, np.sin, np.cos, x), "a truth value and then two functions"),
        (lambda x: while_loop(True, np.sin, x), "two functions first"),
        (lambda x: while_loop(np.any, np.sum, x), r"while_loop needs a carry that keeps its shape"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(np.ones(2))


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("first", [0.0, 1.0], ids=["in the program", "in the trace"])
def test_an_endless_loop_answers_ctrl_c(first, backend):
    code = f"""
        import os, signal, threading
        import numpy as np
        from autograd import jit, while_loop

        signal.signal(signal.SIGINT, signal.default_int_handler)
        short = lambda x: while_loop(lambda y: y < 100, lambda y: y + 1, x) / 100
        f = jit(lambda x: while_loop(lambda y: y > 0, short, x), "{backend}")
        jit(short)(np.array(0.0))
        if not {first}:
            f(np.array(0.0))
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()  # which needs the GIL
        try:
            f(np.array(1.0))
        except KeyboardInterrupt:
            print(f(np.array(-1.0)))
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, timeout=60)
    assert done.stdout == "-1.0\n", done.stderr


def test_they_nest_with_checkpoint(maybe_jit):
    def f(x):
        return checkpoint(lambda x: while_loop(lambda y: y < 9, checkpoint(lambda y: y * x), x))(x)

    slope = maybe_jit(grad(lambda x: cond(x > 1, f, np.negative, x)))
    assert [slope(np.array(x)) for x in (2.0, 0.5, 4.0)] == [32, -1, 8]


@pytest.mark.parametrize("inside_a_scan", [False, True])
def test_a_parameter_of_an_untaken_branch_gets_no_gradient_silently(inside_a_scan):
    w, shared = Tensor(2.0, requires_grad=True), Tensor(0.0, requires_grad=True)

    def branch(x):
        return cond(x > 0, lambda: (w * 3) * x + shared, lambda: shared * x)

    @jit
    def step(x):
        w.grad = None
        (scan(lambda c, _: (c + branch(x), None), 0.0, length=1)[0] if inside_a_scan else branch(x)).backward()

    step(np.float64(5))
    with pytest.raises(TraceError, match="untaken"):
        step(np.float64(-1))
    assert (w.grad, shared.grad) == (15, 1)

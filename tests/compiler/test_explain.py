"""The source that explain writes: right, and in the reader's own words."""

import ast

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_pictures import NAMES

import nn
from autograd import Tensor, TraceError, explain, jit, primitive
from nn.closed_form import backprop

CODE = [
    "np",
    "class",
    "abs",
    "1x",
    "x\nimport os",
    '"""; raise SystemExit #',
    "value_and_grad",
    "ｎｐ",
    "",
    "v1",
    "__debug__",
]


def run(source, *args):
    imports = [
        ast.unparse(node) for node in ast.walk(ast.parse(source)) if isinstance(node, (ast.Import, ast.ImportFrom))
    ]
    assert imports == ["import numpy as np"]
    module = {}
    exec(source, module)
    return module["value_and_grad"](*args)


def test_explain_writes_the_equations_of_an_mlp():
    model, rng = nn.MLP([6, 4, 2, 2], rng=0), np.random.default_rng(0)
    source = explain(lambda x, label: nn.cross_entropy(model(x), label), np.zeros(6), np.array(0))
    for line in (
        "d_u3 = np.exp(log_p) - t",  # 19
        "d_W3 = d_u3[:, None] * h2",  # 22
        "d_h2 = W3.T @ d_u3",  # 32
        "d_u2 = d_h2 * h2 * (1.0 - h2)",
        "d_W1 = d_u1[:, None] * x",  # 33
    ):
        assert line in source
    x, parameters = rng.normal(size=6), [rng.normal(size=p.shape) for p in model.parameters()]
    value, (_, *gradients) = run(source, x, 1, *parameters)
    expected = backprop(parameters[::2], parameters[1::2], x, np.array([0, 1]))
    assert value == pytest.approx(expected.loss)
    for actual, formula in zip(
        gradients[::2] + gradients[1::2], expected.weight_grads + expected.bias_grads, strict=True
    ):
        assert_allclose(actual, formula)
    assert all(p.grad is None for p in model.parameters())


@pytest.mark.parametrize("name", NAMES + CODE)
def test_names_cannot_break_generated_source(name, backend):
    w, frozen = Tensor(2.0, True, name=name), Tensor(3.0, name=name)
    square = primitive(lambda x: x * x, lambda g, out, x: 2 * g * x, name=name)

    def f(tree, text):
        y = abs(w * tree[name])
        y.name = name
        return square(y) * frozen

    assert run(explain(f, {name: 1.0}, name), {name: 5.0}, name, 1.0) == (75, (30, 150))
    assert jit(f, backend)({name: 5.0}, text=name).item() == 300


def test_explained_source_holds_static_arguments_to_their_values():
    source = explain(lambda x, n: x**n, 1.0, 3)
    assert run(source, 2.0, 3) == (8, (12,))
    with pytest.raises(ValueError, match="written for n = 3"):
        run(source, 2.0, 4)


def test_explain_takes_a_models_order_and_leaves_it_as_it_was():
    class Caching(nn.MLP):
        def forward(self, x):
            self.latest = super().forward(x)
            return self.latest.sum()

    model = Caching([2, 2], rng=0)
    model.layers[0].weight = nn.Parameter(np.eye(2))
    assert "value_and_grad(x, layers_0_weight, b1)" in explain(model, np.ones(2))
    assert not hasattr(model, "latest")
    outside = model.layers[0].bias * 2
    with pytest.raises(TraceError, match="computed outside"):
        explain(lambda x: (x * outside).sum(), 1.0)


def variables(source, *args):
    """The local variables of the explained function, as it returns."""
    module = {}
    exec(source[: source.rindex("return")] + "return locals()", module)
    return module["value_and_grad"](*args)


X, Y = np.array([[0.0, 1.0, 2.0], [1.0, 0.0, -1.0]]), np.array([1.0, 0.0, 1.0])


def test_the_users_names_are_kept():
    def activate(z):
        s = np.tanh(z)
        return s

    def cost(parameters):
        W1, w2 = parameters["first"], parameters["second"]
        Z1 = W1 @ X
        A1 = activate(Z1)
        A2 = nn.sigmoid(w2 @ A1)
        return np.sum((A2 - Y) ** 2)

    source = explain(cost, {"first": np.eye(2), "second": np.ones(2)})
    for line in ("W1 = parameters['first']", "Z1 = W1 @ X", "A1 = np.tanh(Z1)", "A2 = sigmoid(", "d_W1 = d_Z1 @ X.T"):
        assert line in source
    assert "40" not in source[source.index("def value_and_grad") :]
    parameters = {"first": np.array([[1.0, -2.0], [0.5, 3.0]]), "second": np.array([900.0, -1.0])}
    assert run(source, parameters)[0] == pytest.approx(cost(parameters))


def test_a_derivative_has_the_suffix_of_its_variable():
    def f(h):
        for _ in range(3):
            h = np.tanh(2 * h)
        return h * 5

    found = variables(explain(f, 0.1), 0.1)
    h, slope = [0.1], 5.0
    for _ in range(3):
        h.append(np.tanh(2 * h[-1]))
    for k, name in ((2, "h_2"), (1, "h_1"), (0, "h")):
        slope *= 2 * (1 - h[k + 1] ** 2)
        assert (found[name], found[f"d_{name}"]) == pytest.approx((h[k], slope))


def test_nothing_else_is_called_d_x():
    def twice(x):
        a, b = np.sin(x), np.sin(x)
        return a * x + b * x**2

    def copied(x):
        a = np.sin(x)
        b = a.copy()
        return a * x + b * x**2

    def clash(x):
        d_a = x**2
        a = np.sin(x)
        return a * x + a * d_a

    for f in (twice, copied, clash):
        found = variables(explain(f, 1.0), 2.0)
        (name,) = [name for name, value in found.items() if value == np.sin(2.0)]
        assert found.get(f"d_{name}", 6) == 6 and (f is twice or f"d_{name}" in found)


def test_checks_come_last_and_still_run():
    source = explain(lambda x, label: nn.cross_entropy(x, label), np.zeros(3), np.array(0))
    assert source.index("# Backward") < source.index("# Checks") < source.index("raise")
    with pytest.raises(ValueError, match="fails a check"):
        run(source, np.zeros(3), 3)


def test_one_fused_op_in_two_forms_has_two_helpers():
    def f(x):
        return np.sum(nn.softmax(x, 0) * nn.softmax(x, 1) * nn.softmax(2 * x, 1))

    source = explain(f, X)
    assert source.count("def softmax") == 2 and run(source, X * 3)[0] == pytest.approx(f(X * 3))


def test_complex_gradients_follow_the_engines_convention():
    def f(z):
        w = z * z
        return (w * (1 + 2j)).real

    found = variables(explain(f, 1j), 3 + 1j)  # with w = a + ib, the value is a - 2b
    assert found["d_z"] == 2 - 14j and found.get("d_w", 1 - 2j) == 1 - 2j


def test_it_is_a_string_that_a_notebook_shows_as_code():
    source = explain(np.sin, 1.0)
    assert isinstance(source, str) and source._repr_markdown_() == f"```python\n{source}```"

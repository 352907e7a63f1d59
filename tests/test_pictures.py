"""draw and explain, as a reader sees them."""

import ast
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nn
from autograd import Tensor, TraceError, draw, explain, jit, primitive
from nn.closed_form import backprop

NAMES = ["{a|b}", 'say "hi"', "<b>x</b>", r"a\n\N\G\\b\l", "重み", "a & b &amp;", "]]>", "it's", "x:y", "\\"]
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


def texts(picture):
    svg = ElementTree.fromstring(picture.pipe("svg"))
    return [node.text.replace("\xa0", " ").strip() for node in svg.iter("{http://www.w3.org/2000/svg}text")]


def test_values_gradients_and_operand_order():
    a, b = Tensor([7.0, 9.0], True, name="a"), Tensor(2.0, True, name="b")
    y = (a / b).sum()
    y.backward()
    picture = draw(y)
    assert {"a", "b", "(2,)", "÷", "sum", "3.5", "4.5", "0.5", "−4", "8"} <= set(texts(picture))
    node_of = {name: line.split()[0] for line in picture.body for name in "ab" if f"<b>{name}</b>" in line}
    for name, order in (("a", "1st"), ("b", "2nd")):
        assert any(line.split()[:2] == [node_of[name], "->"] and order in line for line in picture.body)


def test_it_shows_the_values_of_the_forward_pass():
    w = Tensor(3.0, True)
    y = w * 2
    w.data = 77
    assert "3" in texts(draw(y)) and "77" not in texts(draw(y))


@pytest.mark.parametrize("name", NAMES)
def test_names_are_shown_as_typed(name):
    op = primitive(np.sin, lambda g, out, x: g, name=name)
    assert texts(draw(op(Tensor(1.0, True, name=name)))).count(name) == 2


def test_large_empty_and_non_finite_arrays():
    shown = texts(draw(Tensor(np.r_[np.arange(101.0), np.nan, np.inf, -np.inf], name="\0")))
    assert {"not finite", "1 nan", "2 inf", "0 to 100, mean 50", r"\x00"} <= set(shown)
    assert "empty" in texts(draw(Tensor([])))


def test_an_mlp_is_labelled_and_grouped_the_same_in_every_process():
    code = "import nn, autograd; print(autograd.draw(nn.MLP([6, 4, 2, 2], rng=0)([1] * 6)).source, end='')"
    picture = draw(nn.MLP([6, 4, 2, 2], rng=0)([1] * 6))
    assert {"u1", "h1", "h2", "u3", "W2", "layers.1.weight", "layer 1", "layer 3"} <= {
        word for text in texts(picture) for word in (text, *text.split())
    }
    assert subprocess.check_output([sys.executable, "-X", "utf8", "-c", code]).decode() == picture.source


def test_huge_graphs_say_what_they_leave_out():
    w = h = Tensor(0.5, True)
    for _ in range(500):
        h = np.tanh(w * h)
    shown = texts(draw(h))
    assert {"990 operations left out", "495 × tanh"} <= set(shown) and len(shown) < 100
    assert "992 more operands left out" in texts(draw(np.concatenate([Tensor([1.0], True) for _ in range(1000)])))


@pytest.mark.parametrize(
    ("suffix", "start"), [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")]
)
def test_files_need_no_system_graphviz(tmp_path, monkeypatch, suffix, start):
    monkeypatch.setenv("PATH", "")
    for picture, subject in ((draw, Tensor(1.0, True) * 2), (nn.draw_network, nn.Linear(2, 1))):
        assert "<svg" in picture(subject, tmp_path / f"a.{suffix}")._repr_mimebundle_()["image/svg+xml"]
        assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)


def test_with_no_renderer_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(ImportError, match="`draw` extra"):
        draw(Tensor(1.0), tmp_path / "a.svg")
    with pytest.raises(ValueError, match=r"\.svg"):
        draw(Tensor(1.0), tmp_path / "a.gif")
    draw(Tensor(1.0), tmp_path / "a.dot")
    assert [path.name for path in tmp_path.iterdir()] == ["a.dot"]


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

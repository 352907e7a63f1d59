"""gradcheck finds wrong rules, and only those; detect_nan finds the op that went wrong."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import nn
from autograd import GradcheckError, Tensor, detect_nan, grad, gradcheck, jit, primitive

X = np.array([0.5, -1.2, 2.0])

SOUND = {
    "float32": (lambda x: x * x, np.float32(3)),
    "tiny values": (lambda x: 1e-30 * np.sin(x), X),
    "huge values": (lambda x: 1e30 * np.sin(x), X),
    "a large offset": (lambda x: 1e9 + np.sin(x), X),
    "cancellation": (lambda x: (np.sin(x) + 1e6) - 1e6, X),
    "tiny inputs": (np.log, np.array([1e-9, 1e-3, 5.0])),
    "huge inputs": (np.sqrt, np.array([1e12, 3.0])),
    "fast oscillation": (lambda x: np.sin(1e4 * x), X),
    "close to a kink": (abs, 1e-6),
    "flat": (lambda x: (x**3, x**4, x**5, nn.relu(x) ** 2), 0.0),
    "constant": (lambda x: (nn.softmax(x).sum(), (x - x.mean()).sum()), X),
    "saturated": (nn.sigmoid, np.array([-50.0, 20, 50])),
    "confident": (lambda x: nn.cross_entropy(x, 0), np.array([25.0, 0, -25])),
    "very confident": (lambda x: nn.cross_entropy(x, 0), np.array([50.0, 0, -25])),
    "through float32": (lambda x: np.sin(x.astype(np.float32)), X),
    "compiled": (jit(np.sin, "numpy"), X),
    "a masked class": (lambda x: nn.cross_entropy(x, 0), np.array([0, -np.inf, 1])),
    "targets at their bounds": (lambda p: nn.binary_cross_entropy_with_logits(*p), [X, np.array([0.0, 1, 1])]),
    "a tree": (lambda d: d["a"][0] * d["n"], {"a": [X], "n": 3}),
}


@pytest.mark.parametrize(("f", "x"), SOUND.values(), ids=list(SOUND))
def test_no_false_alarm(f, x):
    assert "gradcheck passed" in str(gradcheck(f, x))


WRONG = {
    "ignores g": lambda g, out, x: np.cos(x),
    "squares g": lambda g, out, x: g * g * np.cos(x),
    "loses g's sign": lambda g, out, x: abs(g) * np.cos(x),
    "reverses g": lambda g, out, x: g[::-1] * np.cos(x),
    "is 0.01% off": lambda g, out, x: g * np.cos(x) * 1.0001,
    "gives zeros": lambda g, out, x: 0 * g,
    "gives NaN": lambda g, out, x: np.nan * g,
}


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
@pytest.mark.parametrize("rule", WRONG.values(), ids=list(WRONG))
def test_no_false_pass(rule, scale):
    sine = primitive(np.sin, rule, name="sine")
    with pytest.raises(GradcheckError, match="the rule of sine is wrong for argument 0"):
        gradcheck(lambda x: scale * np.exp(sine(x * 2)), X)


@pytest.mark.parametrize("size", [3, 500])
def test_one_wrong_jacobian_entry_is_located(size):
    matrix = np.random.default_rng(0).normal(size=(size, size))
    wrong = matrix.copy()
    wrong[1, 2] += 0.5
    apply = primitive(lambda s, x: s * matrix @ x, None, lambda g, out, s, x: s * g @ wrong, name="apply")
    with pytest.raises(
        GradcheckError, match=r"(?s)apply is wrong for argument 1.*argument 1\[2\].*gives.*give.*at v\[2\]"
    ):
        gradcheck(lambda v: apply(2, v), np.ones(size))


def test_a_rule_that_is_right_only_at_first_order():
    cos = primitive(np.cos, lambda g, out, x: g * np.sin(x), name="cosine")
    sine = primitive(np.sin, lambda g, out, x: g * cos(x))
    assert gradcheck(sine, X)
    with pytest.raises(GradcheckError, match="order 2: the rule of cosine"):
        gradcheck(sine, X, order=2)


@pytest.mark.parametrize(
    ("f", "x", "message"),
    [
        (np.log, -2.0, "not finite.*log"),
        (np.sqrt, 0.0, "sqrt is not finite"),
        (nn.relu, 0.0, r"(?s)at a kink of relu.*from the left.*from the right"),
        (abs, np.r_[np.ones(200), 0], r"(?s)at a kink of absolute.*\[200\]"),
        (lambda x: np.floor(x) + x, 1.0, "jump"),
        (nn.Dropout(0.5, rng=0), np.ones(30), "random"),
        (lambda x: x * x.detach(), 2.0, "detach"),
    ],
)
def test_no_rule_is_blamed_where_there_is_no_derivative(f, x, message):
    with pytest.raises(GradcheckError, match=message) as caught:
        gradcheck(f, x)
    assert caught.value.op is None and "is wrong" not in str(caught.value)


def test_a_large_model_takes_few_calls_and_is_left_as_it_was():
    model, calls = nn.MLP([784, 128, 10], nn.relu, rng=0, dtype=np.float32), []
    x = np.random.default_rng(0).normal(size=(16, 784))
    model(x).sum().backward()
    held, before = model.layers[0].bias.data, [(p.numpy(), p.grad.copy()) for p in model.parameters()]

    def loss():
        calls.append(None)
        return nn.cross_entropy(model(x), np.arange(16) % 10)

    report = str(gradcheck(loss))
    assert all(path in report for path, _ in model.named_parameters())
    assert len(calls) < 200
    assert_equal([(p.numpy(), p.grad) for p in model.parameters()], before)
    assert model.layers[0].bias.data is held and model.layers[0].weight.dtype == np.float32


def test_a_users_rule_cannot_hide():
    doubled = primitive(np.sin, lambda g, out, x: 2 * g * np.cos(x), name="mine")
    one_sided = primitive(np.sin, lambda g, out, x: np.minimum(g, 0) * np.cos(x), name="mine")
    for f in (lambda x: 1e15 + doubled(x), one_sided):
        with pytest.raises(GradcheckError, match="the rule of mine"):
            gradcheck(f, 1.0)


def test_frozen_float32_layers_and_detached_parameters():
    model = nn.MLP([3, 4, 2], rng=8, dtype=np.float32)
    model.layers[0].weight.requires_grad = False
    assert "layers.0.weight" not in str(gradcheck(lambda x: model(x), X))
    layer = nn.Linear(3, 1, rng=0)
    layer.forward = lambda x: x * layer.weight.detach()
    with pytest.raises(GradcheckError, match=r"(?s)detach.*at weight"):
        gradcheck(layer, X)


def test_nothing_to_check_is_not_a_pass():
    with pytest.raises(TypeError, match="no float argument"):
        gradcheck(lambda n: n * 2, 3)


class TestDetectNan:
    def test_forward(self, maybe_jit):
        f = maybe_jit(lambda x: np.log(x - 1) * 2)
        expected = (
            r'(?s)log made nan at index \[1\].*which is -0\.5 there.*test_gradcheck.py", line \d+\n.*np\.log\(x - 1\)'
        )
        with detect_nan(), pytest.raises(FloatingPointError, match=expected):
            f(Tensor([2.0, 0.5]))

    def test_backward_points_at_the_forward_line(self):
        x = Tensor([4.0, 0.0], requires_grad=True)
        with detect_nan():
            y = np.sqrt(x)
            with pytest.raises(FloatingPointError, match=r"(?s)backward pass of sqrt.*made inf.*y = np\.sqrt\(x\)"):
                y.sum().backward()
        assert x.grad is None

    def test_a_mask_may_pass_through_but_not_turn_into_nan(self):
        x = Tensor([0.0, 0.0], requires_grad=True)
        with detect_nan():
            masked = x + [0, -np.inf]  # noqa: RUF005
            nn.cross_entropy(masked, 0).backward()
            with pytest.raises(FloatingPointError, match="multiply made nan"):
                masked * 0
            with pytest.raises(FloatingPointError, match=r"exp made inf at index \[0\]"):
                np.exp(masked + 1000)
        assert x.grad.tolist() == [0, 0]

    def test_sound_code_is_unchanged_at_second_order(self):
        with detect_nan():
            assert grad(grad(lambda x: np.where(x > 0, np.sqrt(x), x**3)))(0.0) == 0

"""gradcheck finds wrong rules, and only those."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import autograd.numpy
import nn
from autograd import GradcheckError, Tensor, gradcheck, jit, no_grad, primitive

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
        (lambda x, rng=np.random.default_rng(0): x * rng.normal(), 1.0, "random"),  # noqa: B008
        (lambda x: x * x.item(), 2.0, r"lost between ops.*\.item\(\)"),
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


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x * (3 if isinstance(x, np.ndarray) else 1), r"result\[0\] is 0.5 and 1.5"),
        (lambda x: x.sum() + 1e-4 * (type(x) is Tensor), "result is 1.3001 and 1.3"),
        (lambda x: x[:2] if isinstance(x, np.ndarray) else x, r"shapes are \[\(3,\)\] and \[\(2,\)\]"),
        (lambda x: x + (np.nan if isinstance(x, np.ndarray) else 0), "0.5 and nan"),
    ],
)
def test_the_value_must_be_that_on_plain_arrays(f, message):
    with pytest.raises(GradcheckError, match=f"on Tensors and another on plain arrays.*{message}"):
        gradcheck(f, X)


def test_a_function_may_need_tensors_and_may_log():
    log = []

    def f(x):
        y = np.sum(x * x) + 0 * x.detach().sum()
        log.append((y.item(), x.tolist()))
        return y

    assert gradcheck(f, X, order=2) and log[0] == (np.sum(X * X), X.tolist())


def test_arguments_that_are_written_to_are_left_as_they_were():
    def f(x, t, counts):
        x *= 3
        t[0] += x[1]
        counts += 1
        return x * t * counts

    x, t, counts = X.copy(), Tensor(X, True), np.arange(3)
    assert gradcheck(f, x, t, counts, order=2)
    assert_equal((x, t.numpy(), t.grad, counts), (X, X, None, [0, 1, 2]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_running_statistics_and_dropout_start_afresh_at_each_call(dtype):
    def make():
        return nn.Sequential(nn.Linear(3, 4, rng=0, dtype=dtype), nn.BatchNorm(4, dtype=dtype), nn.Dropout(rng=0))

    model, twin, x = make(), make(), np.random.default_rng(0).normal(size=(5, 3))
    assert gradcheck(model, x)
    with pytest.raises(GradcheckError):
        gradcheck(lambda x: model(x) * x.detach().sum(), x)
    assert_equal(model.state_dict(), twin.state_dict())
    assert_equal(model(x).numpy(), twin(x).numpy())


def test_captured_views_results_and_buffers():
    w, buffer = Tensor(X, True, dtype=np.float32, name="w"), Tensor(np.zeros(3))
    head, earlier, lent = w[:2], w * 2, buffer.data
    head.sum().backward()

    def f(x):
        buffer[:] += x
        return (head**2).sum() + earlier * w * buffer

    assert "w  " in str(gradcheck(f, X, order=2)) and "w  " in str(gradcheck(lambda: head[::-1] ** 3))
    assert head.dtype == np.float32 and not buffer.requires_grad and buffer.data is lent
    assert_equal((head.grad, w.grad, lent), ([1, 1], [1, 1, 0], [0, 0, 0]))
    with no_grad():
        w[0] = 7
    assert head[0].item() == 7


Z = np.array([0.5 + 1j, -1.2 + 0.3j])


@pytest.mark.parametrize("z", [Z, Z.astype(np.complex64), 1 + 2j])
def test_complex_arguments_and_parameters(z):
    w = Tensor(z, True, name="w")
    report = gradcheck(lambda z: (np.sin(z * w), abs(z), z.imag), z, order=2)
    assert [row[0] for row in report.rows[1:]] == ["z", "w", "z", "w"]
    with pytest.raises(GradcheckError, match=r"at z(\[.\])?\.imag"):
        gradcheck(lambda z: z.real + z.detach().imag, z)


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, z: g * np.conj(np.cos(z)),
        lambda g, out, z: np.conj(g) * np.cos(z),
        lambda g, out, z: np.conj(g * np.cos(z)),
    ],
)
def test_a_wrong_conjugate_is_named(rule):
    with pytest.raises(GradcheckError, match=r"(?s)the rule of sine is wrong.*conjugate"):
        gradcheck(primitive(np.sin, rule, name="sine"), Z)
    with pytest.raises(GradcheckError, match="the rule of sine is wrong") as caught:
        gradcheck(primitive(np.sin, lambda *args: 2 * rule(*args), name="sine"), Z)
    assert "conjugate" not in str(caught.value)


def test_a_function_may_fill_the_arrays_of_autograd_numpy():
    def f(x):
        u = autograd.numpy.zeros(3)
        u[0], u[1:] = x[0] * x[1], x**3
        return u

    assert "every entry" in str(gradcheck(f, np.array([0.5, 2.0]), order=2))

"""Modules, layers, losses and optimisers."""

import copy
import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn
from autograd import Tensor, grad, gradcheck
from autograd.extend import Random, assign, gradient, value

SHARED = nn.Linear(2, 2, rng=0)
LN2 = np.log(2)
X = np.random.default_rng(0).normal(size=(5, 3))


def loss_and_gradient(maybe_jit, loss, logits, target):
    def both(x, target):
        x = Tensor(x, requires_grad=True)
        cost = loss(x, target)
        cost.backward()
        return cost, x.grad

    cost, slope = maybe_jit(both)(np.array(logits, float), np.array(target))
    return [cost.item(), *slope.flat]


@pytest.mark.parametrize(
    ("loss", "logits", "target", "expected"),
    [
        (nn.binary_cross_entropy_with_logits, 0, 0, [LN2, 0.5]),
        (nn.binary_cross_entropy_with_logits, 40, 0, [40, 1]),
        (nn.binary_cross_entropy_with_logits, -1000, 1, [1000, -1]),
        (nn.cross_entropy, [1000, 0], 1, [1000, 1, -1]),
        (nn.cross_entropy, [0, 0], [1, 0], [LN2, -0.5, 0.5]),
        (nn.cross_entropy, [0, -np.inf, 0], [1, 0, 0], [LN2, -0.5, 0, 0.5]),
        (nn.cross_entropy, [0, -np.inf, 0], 0, [LN2, -0.5, 0, 0.5]),
        (nn.cross_entropy, [[0, 0]], [1.0], [LN2, 0.5, -0.5]),
    ],
)
def test_losses_at_hard_points(maybe_jit, loss, logits, target, expected):
    assert_allclose(loss_and_gradient(maybe_jit, loss, logits, target), expected, atol=1e-15)


def test_activations_at_extremes():
    assert nn.sigmoid([-1000, 0, 1000]).tolist() == [0, 0.5, 1]
    assert nn.softmax([1000, 1000, -np.inf]).tolist() == [0.5, 0.5, 0]
    assert nn.logsumexp([[-np.inf, -np.inf], [1000, 1000]]).tolist() == [-np.inf, 1000 + LN2]


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("weight", [None, [1, 2, 5]])
def test_a_one_hot_row_and_its_class_number_give_the_same_loss(reduction, weight):
    labels = [0, 2, 2, 1, 0]
    weights = np.array(weight or [1, 1, 1])[labels]
    each = weights * (np.log(np.exp(X).sum(1)) - X[range(5), labels])
    expected = {"mean": each.sum() / weights.sum(), "sum": each.sum(), "none": each}[reduction]
    for target in (labels, np.eye(3)[labels]):
        assert_allclose(nn.cross_entropy(X, target, weight=weight, reduction=reduction), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (x, np.array([0, 1, -1, 0, 0])), "label -1 at position 2"),
        (lambda x, y: (x, np.array([0, 1, 0, 0, 2])), "label 2 at position 4"),
        (lambda x, y: (x, np.array([1.5, 1, 0, 0, 0])), r"label 1\.5 at position 0"),
        (lambda x, y: (x[:, :2], y), r"\(4, 3\).*\(5, 2\)"),
        (lambda x, y: (x, y[:, None]), r"\(5, 2\).*\(5, 1\)"),
        (lambda x, y: (x[:3], y[:3]), r"scalar.*\(3,\)"),
    ],
)
def test_a_bad_step_names_the_cause_and_changes_nothing(maybe_jit, change, message):
    model = nn.MLP([3, 4, 2], rng=0)
    opt = nn.SGD(model.parameters(), 0.1)

    @maybe_jit
    def step(x, y):
        opt.zero_grad()
        nn.cross_entropy(model(x), y, reduction="none" if len(x) == 3 else "mean").backward()
        opt.step()

    step(X, np.zeros(5, int))
    before = model.state_dict()
    with pytest.raises(ValueError, match=message):
        step(*change(X, np.zeros(5, int)))
    np.testing.assert_equal(model.state_dict(), before)


@pytest.mark.parametrize("loss", [nn.mse_loss, nn.binary_cross_entropy_with_logits])
def test_a_loss_does_not_broadcast(loss):
    with pytest.raises(ValueError, match=r"\(4, 1\).*\(4,\)"):
        loss(Tensor(np.zeros((4, 1))), np.zeros(4))


def test_values_out_of_range(maybe_jit):
    lookup, binary = maybe_jit(nn.Embedding(3, 2)), maybe_jit(nn.binary_cross_entropy_with_logits)
    lookup(np.array([0])), binary(np.zeros(1), np.array([1]))
    for index in (-1, 3):
        with pytest.raises(ValueError, match=f"index {index} is outside"):
            lookup(np.array([index]))
    with pytest.raises(ValueError, match="one is -1"):
        binary(np.zeros(1), np.array([-1]))


def test_input_as_users_bring_it():
    model, x = nn.MLP([3, 4, 2], rng=0, dtype=np.float32), np.arange(6).reshape(2, 3)
    expected = model(x.astype(np.float32)).numpy()
    for form in (x, x.tolist(), pd.DataFrame(x), x.T.copy().T, x.astype(">f8"), Tensor(x), x.astype(np.uint8)):
        assert_allclose(model(form).numpy(), expected, rtol=1e-6, strict=True)


class Branchy(nn.Module):
    def __init__(self):
        shared = nn.Linear(3, 3, rng=0)
        self.blocks = {"a": [shared, (shared,)], "norm": nn.LayerNorm(3)}
        self.scale = Tensor(2.0, requires_grad=True, name="mine")
        self.offset = Tensor(np.ones(3))
        self.me = self

    def forward(self, x):
        self.latest = self.blocks["norm"](self.blocks["a"][1][0](self.blocks["a"][0](x)))
        return self.latest * self.scale + self.offset


def test_a_module_finds_each_tensor_once_and_names_it():
    model = Branchy()
    model(X)
    paths = ["blocks.a.0.weight", "blocks.a.0.bias", "blocks.norm.weight", "blocks.norm.bias", "scale"]
    assert [path for path, _ in model.named_parameters()] == paths
    assert [p.name for p in model.parameters()] == [*paths[:-1], "mine"]
    assert list(model.state_dict()) == [*paths, "offset"]
    assert not model.eval().blocks["norm"].training
    assert list(nn.Sequential(nn.Linear(1, 1), nn.relu, nn.Linear(1, 1, False)).state_dict()) == [
        "0.weight",
        "0.bias",
        "2.weight",
    ]


def test_functional_call_replaces_tied_weights_and_touches_nothing():
    model = Branchy()
    gradients = grad(lambda params: (nn.functional_call(model, params, X) ** 3).sum())(model.state_dict())
    assert all(p.grad is None for p in model.parameters()) and not hasattr(model, "latest")
    (model(X) ** 3).sum().backward()
    for path, p in model.named_parameters():
        assert_allclose(gradients[path], p.grad)
    assert gradcheck(model, X, order=2)


def test_functional_call_reaches_into_closures_and_takes_integers():
    layer = nn.Linear(2, 2, rng=0)
    model = nn.Sequential(layer, lambda x: x + layer(x))
    params = {"0.weight": [[1, 0], [0, 2]], "0.bias": [0, 0]}
    assert nn.functional_call(model, params, [0.5, 0.25]).tolist() == [1, 1.5]
    with pytest.raises(ValueError, match=r"0\.weight from outside"):
        nn.functional_call(nn.Sequential(SHARED, lambda x: SHARED(x)), params, [0.5, 0.25])


@pytest.mark.parametrize(
    "store",
    [
        lambda w: nn.Parameter(w),
        lambda w: nn.MLP.from_theta([w]),
        lambda w: nn.Linear(2, 2, False).load_state_dict({"weight": w}),
        lambda w: setattr(nn.Linear(2, 2).weight, "data", w),
    ],
)
def test_storing_a_differentiated_value_in_a_model_is_refused(store):
    with pytest.raises(TypeError, match="lose its gradient"):
        grad(store)(np.ones((2, 2)))


def test_no_tensor_of_a_module_goes_missing():
    @dataclasses.dataclass(slots=True)
    class Holder(nn.Module):
        w: Tensor
        mean: Tensor

    with pytest.raises(TypeError, match=r"Holder\.w is computed"):
        Holder(nn.Parameter(1.0) * 0.01, Tensor(0.0))
    module = Holder(Tensor(2.0, requires_grad=True), Tensor(0.0))
    module.mean = module.mean + module.w
    module.w.requires_grad = False
    assert (module.state_dict(), [p.name for p in module.parameters()]) == ({"w": 2, "mean": 2}, ["w"])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda state: state.pop("layers.1.bias"), r"lacks \['layers.1.bias'\]"),
        (lambda state: state.update(extra=0), r"no place for \['extra'\]"),
        (lambda state: state.update({"layers.1.bias": np.zeros(9)}), r"layers.1.bias has shape \(9,\).*\(2,\)"),
    ],
)
def test_load_state_dict_is_all_or_nothing(edit, message):
    model, state = nn.MLP([3, 4, 2], rng=0), nn.MLP([3, 4, 2], rng=1).state_dict()
    before = model.state_dict()
    edit(state)
    with pytest.raises(ValueError, match=message):
        model.load_state_dict(state)
    np.testing.assert_equal(model.state_dict(), before)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_model_and_its_optimiser_trains_the_same(clone):
    model = nn.MLP([3, 4, 2], dropout=0.3, rng=0)
    pairs = [(model, nn.Adam(model.parameters()))]
    for _ in range(2):  # before any backward, then after one
        pairs.append(clone(pairs[0]))
        outputs = []
        for net, opt in pairs:
            outputs.append(net(X))
            outputs[-1].sum().backward()
            opt.step()
        for output in outputs:
            assert_array_equal(output.numpy(), outputs[0].numpy())


def test_theta_form():
    thetas = [np.array([[-30, 20, 20], [10, -20, -20]]), np.array([[-10, 20, 20]])]
    model = nn.MLP.from_theta(thetas)
    assert_allclose(nn.sigmoid(model([[0, 0], [0, 1], [1, 0], [1, 1]])).numpy().ravel(), [1, 0, 0, 1], atol=1e-4)
    np.testing.assert_equal(model.to_theta(), thetas)
    with pytest.raises(ValueError, match="one column more"):
        nn.MLP.from_theta(thetas[::-1])


def test_dropout():
    x = Tensor(np.ones((200, 200), np.float32), requires_grad=True)
    layer = nn.Dropout(0.25, rng=0)
    first, second = layer(x), layer(x).numpy()
    first.sum().backward()
    assert_array_equal(np.unique(second), np.float32([0, 4 / 3]), strict=True)
    assert np.mean(second == 0) == pytest.approx(0.25, abs=0.01)
    assert np.mean((first.numpy() == 0) & (second == 0)) == pytest.approx(0.25**2, abs=0.01)
    assert_array_equal(x.grad, first.numpy())
    assert_array_equal(nn.Dropout(0.25, rng=0)(x).numpy(), first.numpy())
    assert layer.eval()(x) is x
    assert not nn.Dropout(1)(x).numpy().any()


def test_random_is_splitmix64():
    random = Random()
    random.state = 0x9E3779B97F4A7C15  # the generator's published first outputs from a seed of 0
    assert [*random.bits((1,)), *random.bits((2,))] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


def test_normal_draws_are_fresh_normal_and_the_same_when_compiled(maybe_jit):
    random, twin = Random(0), Random(0)
    draw = maybe_jit(lambda: random.normal((100, 200)))
    first, second = draw(), draw()
    assert_allclose([first, second], [twin.normal((100, 200)) for _ in range(2)], atol=1e-12)
    assert_allclose(np.quantile(first, [0.0228, 0.1587, 0.5, 0.8413, 0.9772]), [-2, -1, 0, 1, 2], atol=0.06)
    assert abs(np.mean(first * second)) < 0.03


def test_a_float32_bias_gradient_keeps_its_digits_over_a_million_rows(maybe_jit):
    x, f32 = np.tile(np.float32([[1, -1], [-1, 1]]), (500_000, 1)), {"dtype": np.float32}
    layers = [nn.Linear(2, 2, **f32), nn.LayerNorm(2, **f32), nn.BatchNorm(2, **f32)]

    @maybe_jit
    def backward(x):
        for layer in layers:
            layer(x).mean().backward()

    backward(x + np.float32(0.1))
    assert_allclose([layer.bias.grad for layer in layers], 0.5, rtol=1e-5)
    assert_allclose(layers[2].running_mean.numpy(), 0.01, rtol=1e-4)


def test_tied_weights_take_one_step_and_frozen_ones_none():
    w, frozen = nn.Parameter(2.0), nn.Parameter(2.0)
    (w + frozen).backward()
    frozen.requires_grad = False
    nn.SGD([w, w, frozen], lr=0.5).step()
    assert (w.item(), frozen.item()) == (1.5, 2)


TRAJECTORIES = json.loads((Path(__file__).parents[1] / "data/pytorch_answers.json").read_text())


@pytest.mark.parametrize("case", TRAJECTORIES["cases"], ids=lambda case: f"{case['optimizer']} {case['options']}")
def test_optimisers_follow_pytorch(case, maybe_jit):
    w, late = nn.Parameter(TRAJECTORIES["start"]), nn.Parameter(1.0)
    opt = getattr(nn, case["optimizer"])([w, late], **case["options"])

    @maybe_jit
    def step(with_late):
        opt.zero_grad()
        loss = (np.sin(3 * w) * w).sum()
        (loss + late**4 if with_late else loss).backward()
        if case["clip"]:
            nn.clip_grad_norm([w, late], case["clip"])
        opt.step()

    for k in range(TRAJECTORIES["steps"]):
        step(k >= 5)
    assert_allclose([*w.numpy(), late.item()], case["end"], rtol=1e-11)


def test_clipping_survives_float32_overflow():
    p = nn.Parameter([0, 0], dtype=np.float32)
    p.grad = [3e30, 4e30]
    assert nn.clip_grad_norm([p], 1) == pytest.approx(5e30)
    assert_allclose(p.grad, [0.6, 0.8], rtol=1e-6)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.SGD(nn.Linear(1, 1), 0.1), r"model\.parameters\(\)"),
        (lambda: nn.SGD([], 0.1), "no parameters"),
        (lambda: nn.SGD([nn.Parameter(1.0) * 2], 0.1), r"nn\.Parameter"),
        (lambda: nn.Adam([nn.Parameter(1.0)], lr=-1), "lr must be"),
        (lambda: nn.MLP(3, [4, 1]), "one list of sizes"),
        (lambda: nn.MLP([3, 1], "relu"), r"nn\.relu"),
        (lambda: nn.cross_entropy(X[:, :1], [0] * 5), "there is one.*binary"),
        (lambda: nn.Sequential([nn.relu]), r"\*layers"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_the_extension_interface_cannot_spoil_a_graph():
    p = nn.Parameter([3.0])
    y = p * p
    y.backward()
    new = value(p) - gradient(p)
    assign(p, new)
    for array in (value(p), gradient(p), new):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    y.backward()
    assert (p.item(), p.grad) == (-3, 12)


@pytest.mark.parametrize(
    ("mistake", "cure"),
    [
        (lambda x: nn.MSELoss(), "use nn.mse_loss"),
        (lambda x: x.permute(1, 0, 2), "transpose"),
        (lambda x: x.view(2, -1), "reshape"),
        (lambda x: x.transpose(1, 2), "swapaxes"),
    ],
)
def test_pytorchs_spellings_name_ours(mistake, cure):
    with pytest.raises((AttributeError, TypeError, ValueError), match=cure):
        mistake(Tensor(np.zeros((2, 3, 4))))

"""What code from a PyTorch lesson relies on."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import nn
from autograd import Tensor, grad

IMAGES = np.random.default_rng(0).normal(size=(10, 1, 4, 4))
LABELS = np.arange(10) % 2
SVG = "{http://www.w3.org/2000/svg}"


@pytest.mark.parametrize(
    ("layer", "formula"),
    [
        (nn.ReLU(), lambda x: x * (x > 0)),
        (nn.Tanh(), np.tanh),
        (nn.Sigmoid(), lambda x: 1 / (1 + np.exp(-x))),
        (nn.GELU(), lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))),
        (nn.Flatten(), lambda x: x.reshape(10, 16)),
        (nn.MaxPool2d(2), lambda x: x.reshape(10, 1, 2, 2, 2, 2).max((3, 5))),
        (nn.leaky_relu, lambda x: np.maximum(x, 0.01 * x)),
    ],
)
def test_layers_follow_their_formulas(maybe_jit, layer, formula):
    direction, layer = np.random.default_rng(1).normal(size=IMAGES.shape), pickle.loads(pickle.dumps(layer))
    slope = (formula(IMAGES + 1e-6 * direction) - formula(IMAGES - 1e-6 * direction)).sum() / 2e-6
    assert_allclose(maybe_jit(lambda x: layer(x))(IMAGES), formula(IMAGES), atol=1e-12)
    assert_allclose(np.vdot(maybe_jit(grad(lambda x: layer(x).sum()))(IMAGES), direction), slope, rtol=1e-6)
    assert layer(Tensor(IMAGES, dtype=np.float32)).dtype == np.float32


def test_functions_that_explain_keywords_compile(maybe_jit):
    f = maybe_jit(lambda x: nn.softmax(x, axis=0) + nn.log_softmax(x) + nn.logsumexp(x, keepdims=True))
    assert_allclose(f(np.zeros(4)), np.full(4, 0.25))


def test_leaky_relu_takes_the_lower_slope_at_zero():
    assert_equal(grad(lambda x: nn.leaky_relu(x, 0.25).sum())(np.array([-1.0, 0, 1])), [0.25, 0.25, 1])


def network():
    layers = nn.Conv2d(1, 2, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout()
    return nn.Sequential(*layers, nn.MLP([2, 3, 2], nn.Tanh(), dropout=0.1))


def test_such_layers_print_and_are_saved(tmp_path):
    model, new = network().eval(), network()
    nn.save(model, tmp_path / "model")
    nn.load(new, tmp_path / "model")
    assert_equal(new(IMAGES).numpy(), model(IMAGES).numpy())
    assert "1: ReLU()\n  2: MaxPool2d(size=2)" in repr(model)
    assert [row.kind for row in nn.summary(model, IMAGES).rows[:4]] == ["Conv2d", "ReLU", "MaxPool2d", "Flatten"]


def test_numpys_seed_repeats_a_whole_run():
    def run(seed):
        np.random.seed(seed)
        model = network()
        history = nn.fit(model, IMAGES, LABELS, batch_size=4, epochs=2, progress=False)
        order = next(iter(nn.batches(IMAGES, np.arange(10))))[1]
        return [*history.loss, *order, *nn.Embedding(2, 2).weight.numpy().flat, *model[0].weight.numpy().flat]

    assert run(0) == run(0) != run(1)
    assert not np.array_equal(nn.Linear(2, 2).weight.numpy(), nn.Linear(2, 2).weight.numpy())


@pytest.mark.parametrize(("size", "sizes"), [(4, [4, 4, 2]), (5, [5, 5]), (3, [3, 3, 4]), (1, [1] * 10), (32, [10])])
def test_batches_hold_each_row_once_in_a_new_order_at_each_loop(size, sizes):
    loader, rng = nn.batches(IMAGES, pd.Series(range(10)), size, rng=0), np.random.default_rng(0)
    for _ in range(2):
        xs, ys = zip(*loader, strict=True)
        assert list(map(len, xs)) == sizes and len(loader) == len(sizes)
        assert_equal(np.concatenate(ys), order := rng.permutation(10))
        assert_equal(np.concatenate(xs), IMAGES[order])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Conv2d(1, 8, kernel_size=3), r"nn\.Conv2d\(channels, .*write size= for kernel_size=$"),
        (lambda: nn.Conv2d(in_channels=1, out_channels=8, size=3), "channels= for in_channels=, filters= for out_"),
        (lambda: nn.Linear(in_features=1, out_features=2), "n_in= for in_features=, n_out= for out_features="),
        (lambda: nn.Embedding(num_embeddings=1, embedding_dim=2), "count= for num_embeddings=, size= for"),
        (lambda: nn.BatchNorm(num_features=1), "n= for num_features="),
        (lambda: nn.LayerNorm(normalized_shape=1), "n= for normalized_shape="),
        (lambda: nn.MaxPool2d(kernel_size=2), "size= for kernel_size="),
        (lambda: nn.max_pool2d(IMAGES, kernel_size=2), "size= for kernel_size="),
        (lambda: nn.softmax(IMAGES, dim=1), r"nn\.softmax\(x, axis\); write axis= for dim="),
        (lambda: nn.log_softmax(IMAGES, dim=1), "axis= for dim="),
        (lambda: nn.logsumexp(IMAGES, 1, keepdim=True), "keepdims= for keepdim="),
        (lambda: nn.leaky_relu(IMAGES, negative_slope=0.1), "slope= for negative_slope="),
        (lambda: nn.MaxPool2d(3, 2), r"nn\.MaxPool2d\(size\)$"),
        (lambda: nn.ReLU(inplace=True), r"nn\.ReLU\(\)$"),
        (lambda: nn.Flatten(0), r"nn\.Flatten\(\)$"),
        (lambda: nn.MLP([1, 1, 1], nn.ReLU), "such as nn.relu"),
        (lambda: nn.leaky_relu(1j), "real numbers"),
        (lambda: nn.batches(IMAGES, LABELS[1:]), "10 rows and y has 9"),
        (lambda: list(nn.batches(IMAGES, LABELS, 0)), "batch_size must be positive"),
        (lambda: nn.History([1]).plot("curves.png"), r"must end in \.svg"),
    ],
)
def test_errors_give_our_names(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize(
    ("curve", "across", "up"),
    [
        (np.linspace(0.93, 0.11, 37), "0 10 20 30", "0 0.2 0.4 0.6 0.8 1"),
        ([23, 0.3, 0.004], "0 1 2 3", "0.001 0.01 0.1 1 10 100"),
        ([0.6931, 0.6912], "0 1 2", "0.691 0.6915 0.692 0.6925 0.693 0.6935"),
    ],
)
def test_a_plot_has_round_ticks(tmp_path, curve, across, up):
    shown = nn.History(list(curve)).plot(tmp_path / "curves.svg")
    texts = [text.text for text in ElementTree.parse(tmp_path / "curves.svg").iter(f"{SVG}text")]
    assert texts[:-1] == ["epoch", *across.split(), *up.split()]
    assert shown._repr_svg_() == (tmp_path / "curves.svg").read_text()

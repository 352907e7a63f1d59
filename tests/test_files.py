"""save and load."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from safetensors.numpy import load_file, save_file

import nn

DATA = Path(__file__).parent / "data"
X, Y = np.random.default_rng(0).normal(size=(8, 3)), np.arange(8) % 2


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def train(model, opt, steps):
    for _ in range(steps):
        opt.zero_grad()
        nn.cross_entropy(model(X), Y).backward()
        opt.step()
        opt.lr *= 0.9


def test_a_transposed_weight_and_a_0d_parameter(path):
    def holder(weight, scale):
        module = nn.Module()
        module.weight, module.scale = nn.Parameter(weight).T.detach(), nn.Parameter(scale)
        return module

    nn.save(holder(X, 2.5), path)
    loaded = holder(0 * X, 0)
    nn.load(loaded, path)
    for state in (loaded.state_dict(), load_file(path)):
        assert_equal(state, {"weight": X.T, "scale": 2.5})
        assert state["scale"].shape == ()


@pytest.mark.parametrize(("kind", "options"), [(nn.SGD, {"momentum": 0.9}), (nn.AdamW, {"betas": (0.5, 0.6)})])
def test_a_resumed_run_equals_an_unbroken_one(path, kind, options):
    model, resumed = (nn.MLP([3, 5, 2], dropout=0.3, rng=seed) for seed in (0, 1))
    opt, resumed_opt = kind(model.parameters(), 0.1, **options), kind(resumed.parameters(), 7.0)
    train(model, opt, 3)
    nn.save(model, path, opt)
    nn.load(resumed, path, resumed_opt)
    train(model, opt, 3), train(resumed, resumed_opt, 3)
    assert_equal(resumed.state_dict(), model.state_dict())


def test_a_file_from_pytorch():
    f32 = {"dtype": np.float32}
    layers = (
        nn.Embedding(5, 3, **f32),
        nn.Linear(3, 4, **f32),
        nn.gelu,
        nn.LayerNorm(4, **f32),
        nn.Linear(4, 2, **f32),
    )
    model = nn.Sequential(*layers)
    nn.load(model, DATA / "pytorch.safetensors")
    expected = json.loads((DATA / "pytorch_answers.json").read_text())["outputs"]
    assert_allclose(model(range(5)).numpy(), expected, atol=1e-5)


def test_a_file_of_format_1_opens_whole(path):
    """The file holds w = [[1, 2]], b = [3] after one Adam step with gradients of ones."""
    model = nn.Sequential(nn.Dropout(0.5), nn.Linear(2, 1))
    opt = nn.Adam(model.parameters())
    nn.load(model, DATA / "format_1.safetensors", opt)
    assert (opt.lr, opt.betas, opt.eps, model[0]._random.state) == (0.5, (0.5, 0.75), 0, 12345)
    assert_equal(model.state_dict(), {"1.weight": [[0.5, 1.5]], "1.bias": [2.5]})
    model[1].bias.grad = [0]
    opt.step()
    assert model[1].bias.item() == pytest.approx(2.5 - 0.5 * (0.25 / 0.75) / np.sqrt(0.1875 / 0.4375))


def _bfloat16(path):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [1], "data_offsets": [0, 2]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + b"\0\0")


def _with_sgd(path):
    model = nn.MLP([3, 5, 2])
    nn.save(model, path, nn.SGD(model.parameters(), 0.1))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_bytes(pickle.dumps({})), "not a safetensors file"),
        (lambda path: path.write_bytes(b"PK\x03\x04" + bytes(99)), "torch.save"),
        (lambda path: nn.save(nn.MLP([3, 5, 4]), path), r"layers\.1\.\w+ has shape \(4"),
        (lambda path: nn.save(nn.Linear(3, 2), path), "lacks"),
        (lambda path: nn.save(nn.MLP([3, 5, 2]), path), "no optimiser state"),
        (_with_sgd, "state of SGD"),
        (_bfloat16, "float32"),
        (lambda path: save_file(load_file(path), path, {"deltagrad_format": "2"}), "format 2.*upgrade"),
    ],
)
def test_a_bad_file_names_the_cause_and_changes_nothing(path, spoil, message):
    model = nn.MLP([3, 5, 2], rng=0)
    opt, before = nn.Adam(model.parameters(), 0.25), model.state_dict()
    nn.save(model, path, opt)
    spoil(path)
    with pytest.raises(ValueError, match=f"cannot load .*model.safetensors: .*{message}"):
        nn.load(model, path, opt)
    assert_equal(model.state_dict(), before)
    assert opt.lr == 0.25


def test_a_failed_save_keeps_the_earlier_file(path, monkeypatch):
    nn.save(nn.Linear(2, 2), path)
    before = path.read_bytes()

    def full_disk(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        nn.save(nn.Linear(9, 9), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]

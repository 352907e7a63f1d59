"""Ordinary programs that must train, predict, save or draw rightly, or be refused."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import nn
from autograd import Tensor, jit, no_grad
from nn import training
from nn.files.descriptions import _name

X = np.random.default_rng(0).normal(size=(64, 2))
LINE, Y = X @ [2.0, -3.0] + 1, (X[:, 0] > X[:, 1]).astype(int)
FRAME = pd.DataFrame(X, columns=["age", "dose"])
QUIET = {"progress": False, "rng": 0}


@pytest.fixture(params=["eager", "compiled"])
def fit(request, monkeypatch):
    """nn.fit with eager steps, or with steps that must compile, however short the run."""
    steps = []
    monkeypatch.setattr(training, "jit", lambda f: steps.append(jit(f, "numpy")) or steps[-1])
    monkeypatch.setattr(training, "STEPS_TO_REPAY_COMPILING", 1 if request.param == "compiled" else 10**9)

    def run(*args, **options):
        history = nn.fit(*args, **QUIET, **options)
        assert any(step.compilations for step in steps) == (request.param == "compiled")
        return history

    return run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def affine(layer, x):
    return x @ layer.weight.numpy().T + layer.bias.numpy()


SQUARED_ERRORS = {
    "squeezed": lambda o, t: ((o.squeeze() - t) ** 2).mean(),
    "plain": lambda o, t: ((o - t) ** 2).mean(),
    "both flat": lambda o, t: ((o.ravel() - t.ravel()) ** 2).mean(),
    "target as a column": lambda o, t: ((o.reshape(-1, 1) - t[:, None]) ** 2).mean(),
    "wrapped": lambda o, t: nn.mse_loss(o, t),
}


@pytest.mark.parametrize("flat_output", [False, True])
@pytest.mark.parametrize("y", [LINE, LINE[:, None]], ids=["flat", "column"])
@pytest.mark.parametrize("loss", SQUARED_ERRORS)
def test_a_loss_of_ones_own_pairs_each_output_with_its_target(fit, loss, y, flat_output):
    model = nn.Sequential(nn.Linear(2, 1, rng=0), *[np.ravel] * flat_output)
    opt = nn.SGD(model.parameters(), 0.3)
    history = fit(model, X, y, loss=SQUARED_ERRORS[loss], optimizer=opt, epochs=15, validation=(X, LINE))
    assert_allclose([*model[0].weight.numpy()[0], model[0].bias.item()], [2, -3, 1], atol=1e-6)
    assert history.val_loss[-1] < 1e-10


@pytest.mark.parametrize("loss", SQUARED_ERRORS)
def test_so_it_does_in_a_summary_and_after_batches_of_one(loss):
    model, loss = nn.Linear(2, 1, rng=0), SQUARED_ERRORS[loss]
    history = nn.fit(model, X, LINE, loss=loss, batch_size=1, epochs=1, validation=(X, LINE), **QUIET)
    expected = np.mean((affine(model, X)[:, 0] - LINE) ** 2)
    assert_allclose([history.val_loss[0], nn.summary(model, X, LINE, loss).loss], expected)


def test_and_after_batches_of_one_that_are_squeezed():
    model, data = nn.Sequential(nn.Linear(2, 1, rng=0), np.squeeze), (X, LINE[:, None])
    history = nn.fit(model, *data, loss=SQUARED_ERRORS["plain"], batch_size=1, epochs=1, validation=data, **QUIET)
    assert_allclose(history.val_loss, np.mean((affine(model[0], X)[:, 0] - LINE) ** 2))


@pytest.mark.parametrize("y", [LINE, np.sort(Y)])
@pytest.mark.parametrize(
    "loss",
    [lambda o, t: ((o - t) ** 2).mean() + abs(o.squeeze() - t).mean(), lambda o, t: ((o - t.squeeze()) ** 2).mean()],
)
def test_a_loss_that_broadcasts_either_way_is_refused(loss, y):
    with pytest.raises(ValueError, match=r"broadcasts.*\(8, 1\).*\(64,\).*ravel"):
        nn.fit(nn.Linear(2, 1, rng=0), X, y, loss=loss, batch_size=8, **QUIET)


@pytest.mark.parametrize(
    "loss",
    [
        lambda o, t: (o**2).mean(),
        lambda o, t: sum((a[0] - b) ** 2 for a, b in zip(o, t, strict=False)),
        lambda o, t: ((o.ravel() - t.ravel() + 0.1 * np.random.randn()) ** 2).mean(),
    ],
    ids=["no targets", "zip", "noisy"],
)
def test_other_sound_losses_are_not_refused(loss):
    history = nn.fit(nn.Linear(2, 1, rng=0), X, LINE, loss=loss, epochs=99, **QUIET)
    assert history.loss[-1] < history.loss[0]


@pytest.mark.parametrize("way", ["itself", "pickle", "file", "weights only"])
def test_columns_in_another_order_are_refused(fit, path, way):
    fit(model := nn.Linear(2, 2), FRAME, Y)
    expected = affine(model, X)
    nn.save(model, path)
    if way == "pickle":
        model = pickle.loads(pickle.dumps(model))
    elif way != "itself":
        nn.load(model := nn.Linear(2, 2), path, weights_only=way != "file")
    assert_allclose([nn.predict(model, FRAME), nn.predict(model, X)], [expected, expected])
    for call in (partial(nn.predict, model), partial(nn.fit, model, y=Y)):
        with pytest.raises(ValueError, match="'dose' in place of 'age'"):
            call(FRAME[["dose", "age"]])


def test_the_columns_are_those_of_the_weights(path):
    model, other = nn.Linear(2, 2), FRAME.set_axis(["a", "b"], axis=1)
    nn.save(model, path)
    nn.fit(model, other, Y, **QUIET)
    nn.fit(model, FRAME, Y, **QUIET)
    with pytest.raises(ValueError, match="needs 2 features"):
        nn.fit(model, FRAME.assign(more=0), Y, **QUIET)
    with pytest.raises(ValueError, match="'a' in place of 'age'"):
        nn.predict(model, other)
    nn.load(model, path)
    assert_allclose(nn.predict(model, other), affine(model, X))


@pytest.mark.parametrize("convert", [lambda frame: frame, pd.DataFrame.convert_dtypes])
def test_a_missing_value_is_named_by_its_column(convert):
    frame = convert(FRAME.assign(dose=FRAME.dose.mask(FRAME.index == 7)))
    for call in (nn.predict, partial(nn.fit, y=Y)):
        with pytest.raises((ValueError, TypeError), match="row 7, column 'dose'"):
            call(nn.Linear(2, 2), frame)


@pytest.mark.parametrize("frozen", [True, False], ids=["frozen", "not in the optimiser"])
def test_a_body_that_does_not_learn_stays_as_it_is(fit, frozen):
    body, head = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm(4)).eval(), nn.BatchNorm(4)
    for p in body.parameters():
        p.requires_grad = not frozen
    before = body.state_dict()
    fit(nn.Sequential(body, head), X, Y, optimizer=None if frozen else nn.Adam(head.parameters()), epochs=3)
    assert_equal(body.state_dict(), before)
    assert head.num_batches_tracked == 6


def test_a_layer_that_is_thawed_on_the_way_keeps_statistics_from_then_on():
    model = nn.Sequential(nn.BatchNorm(2), nn.Linear(2, 2))
    model[0].weight.requires_grad = model[0].bias.requires_grad = False
    nn.fit(model, X, Y, epochs=3, on_epoch=lambda _: setattr(model[0].bias, "requires_grad", True), **QUIET)
    assert model[0].num_batches_tracked == 4


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interrupted_run_with_patience_goes_back_to_its_best(fit, error):
    model, states = nn.Linear(2, 2, rng=0), []

    def interrupt(history):
        states.append(model.state_dict())
        if len(states) == 4:
            assert np.argmin(history.val_loss) == 0
            raise error

    with pytest.raises(error):
        fit(model, X, Y, validation=(X, 1 - Y), patience=9, on_epoch=interrupt)
    assert_equal(model.state_dict(), states[0])


@pytest.mark.parametrize("rows", [33, 65])
def test_no_batch_has_one_row(fit, rows):
    x, model = np.random.default_rng(0).normal(size=(rows, 2)), nn.Sequential(nn.BatchNorm(2), nn.Linear(2, 1))
    fit(nn.Sequential(model, np.squeeze), x, x[:, 0], loss=nn.mse_loss, epochs=3)
    assert model[0].num_batches_tracked == 3 * (rows // 32)


@pytest.mark.parametrize("rows", [1024, 1025, 2049])
def test_no_chunk_has_one_row(rows):
    x, model = np.resize(X, (rows, 2)), nn.Sequential(nn.Linear(2, 1), np.squeeze)
    assert_allclose(nn.predict(model, x), affine(model[0], x)[:, 0], strict=True)
    history = nn.fit(model, X, LINE, loss=nn.mse_loss, epochs=1, validation=(x, x[:, 0]), **QUIET)
    assert_allclose(history.val_loss, np.mean((affine(model[0], x)[:, 0] - x[:, 0]) ** 2))


@pytest.mark.parametrize("rows", [2048, 3000])
@pytest.mark.parametrize("part", [lambda x: np.ones(2), lambda x: np.ones(1024), np.mean, np.transpose])
def test_an_output_without_rows_is_that_of_all_the_data(rows, part):
    x = np.random.default_rng(0).normal(size=(rows, 2))
    doubled, other = nn.predict(nn.Sequential(lambda x: (2 * x, part(x))), x)
    assert_allclose(doubled, 2 * x, strict=True)
    assert_allclose(other, part(x), strict=True)


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize(
    ("loss", "rows", "head"),
    [
        (partial(nn.mse_loss, reduction="sum"), 32, np.ravel),
        (lambda o, t: ((o - t) ** 2).sum(), 32, np.ravel),
        (lambda o, t: ((o[0] - t) ** 2).sum(), 32, lambda o: (o.ravel(), o)),
        (lambda o, t: ((o - t) ** 2).mean(), 1, np.ravel),
    ],
)
def test_the_two_curves_are_on_one_scale(fit, loss, rows, head, copies):
    model, validation = nn.Sequential(nn.Linear(2, 1), head), (np.tile(X, (copies, 1)), np.tile(LINE, copies))
    history = fit(model, X, LINE, loss=loss, optimizer=nn.SGD(model.parameters(), 0), epochs=2, validation=validation)
    assert_allclose([history.loss, history.val_loss], rows * np.mean((affine(model[0], X)[:, 0] - LINE) ** 2))


class Remembering(nn.Linear):
    def forward(self, x):
        self.x, self.seen = x, {"last": [x]}
        return super().forward(x)


@pytest.mark.parametrize("rows", [None, 3, 64], ids=["new", "run on other rows", "run on as many"])
def test_a_model_that_keeps_its_input_loads(path, rows):
    model, new = Remembering(2, 2), Remembering(2, 2)
    model(Tensor(X, requires_grad=True))
    if rows:
        new(Tensor(np.ones((rows, 2)), requires_grad=True))
    nn.save(model, path)
    nn.load(new, path)
    assert_equal(new.x.numpy(), X)
    assert_allclose(new(X).numpy(), affine(model, X))


@pytest.mark.parametrize("weights_only", [False, True])
def test_a_parameter_that_was_set_later_is_filled_in_place(path, weights_only):
    model, new = nn.Linear(2, 2), nn.Linear(2, 2)
    model.scale, model.more = Tensor(2.0, requires_grad=True), {"shift": Tensor(3.0, requires_grad=True)}
    scale, shift = Tensor(0.0, requires_grad=True), Tensor(0.0, requires_grad=True)
    new.scale, new.more = scale, {"shift": shift}
    nn.save(model, path)
    nn.load(new, path, weights_only=weights_only)
    assert new.scale is scale and new.more["shift"] is shift and (scale, shift) == (2, 3)


def test_a_lambda_has_one_name_in_every_python():
    def leftover(f):  # as Python 3.14 compiles it
        f.__code__ = f.__code__.replace(co_consts=(*f.__code__.co_consts, 0.5))
        return f

    expected = "<lambda>['np', 'exp', -0.5, 2.0]"
    assert _name(lambda x: np.exp(-0.5 * x**2) * 2.0) == _name(leftover(lambda x: np.exp(-0.5 * x) * 2.0)) == expected


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("values", [1 + 0.1j, [[1j, 2], [complex(np.nan, 1), 0.3]]])
def test_complex_parameters_come_back_with_their_optimiser(path, values, dtype):
    model, new, values = nn.Module(), nn.Module(), np.array(values, dtype)
    model.z, new.z = nn.Parameter(values.T), nn.Parameter(np.zeros_like(values))
    opt, new_opt = (nn.SGD(m.parameters(), 0, momentum=0.5) for m in (model, new))
    model.z.grad = np.full_like(values, 2j)
    opt.step()
    nn.save(model, path, opt)
    nn.load(new, path, new_opt)
    np.testing.assert_array_equal(new.z.numpy(), values.T, strict=True)
    new.z.grad, new_opt.lr = np.zeros_like(values), 1
    new_opt.step()
    assert_allclose(new.z.numpy(), values.T - 1j, rtol=1e-6)


@pytest.mark.parametrize("dilation", [1, 2, (2, 2)])
def test_a_dilation_is_not_taken_for_a_bias(dilation):
    with pytest.raises(TypeError, match="no dilation"):
        nn.Conv2d(1, 1, 3, 1, 0, dilation)
    assert nn.Conv2d(1, 1, 3, 1, 0, False).bias is None


class Wired(nn.Module):
    def __init__(self, wiring):
        self.layers, self.wiring = [nn.Linear(2, 2, rng=k) for k in range(3)], wiring

    def forward(self, x):
        return self.wiring(x, *self.layers)


@pytest.mark.parametrize("options", [{}, {"x": X[0]}])
@pytest.mark.parametrize(
    "wiring",
    [
        lambda x, a, b, c: c(b(x + nn.relu(a(x)))),
        lambda x, a, b, c: c((h := a(x)) + nn.relu(b(h))),
        lambda x, a, b, c: (h := b(a(x))) + c(h),
        lambda x, a, b, c: c(b(a(x))) * x,
    ],
)
def test_a_residual_network_is_not_drawn_as_a_chain(wiring, options):
    for draw in (nn.draw_network, no_grad()(nn.draw_network)):
        with pytest.raises(ValueError, match=r"chain.*autograd\.draw"):
            draw(Wired(wiring), **options)


def test_a_chain_whose_input_goes_through_numpy_is_drawn():
    assert "hidden 2" in nn.draw_network(Wired(lambda x, a, b, c: c(b(a(np.asarray(x)))))).source

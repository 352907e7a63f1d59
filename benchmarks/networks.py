"""Three networks, each written once over a library's layers, and those layers in each library's best form."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np

LETTERS, HEADS = 65, 4


@dataclass(frozen=True)
class Network:
    """A float32 training step with AdamW. `build(layers, side, width)` gives the model, as a function."""

    build: Callable
    batch: int
    side: int  # the length of a text, or the side of an image
    width: int
    lr, decay = 1e-4, 0.01  # at a higher rate, rounding can part the libraries within five steps

    def data(self):
        rng = np.random.default_rng(0)
        if self.build is resnet:
            x = rng.standard_normal((self.batch, 3, self.side, self.side), "float32")
            return x, rng.integers(10, size=self.batch)
        text = rng.integers(LETTERS, size=(self.batch, self.side + 1))
        return text[:, :-1].copy(), text[:, 1:].flatten()


def initial(shape, place):
    """The first values of the parameter at this place in the order, laid out as PyTorch has it."""
    return (np.random.default_rng(place).uniform(-1, 1, shape) / math.sqrt(math.prod(shape[1:]))).astype("float32")


def transformer(layers, length, width):
    def block():
        norm1, qkv, out = layers.layer_norm(width), layers.linear(width, 3 * width), layers.linear(width, width)
        norm2, up, down = layers.layer_norm(width), layers.linear(width, 4 * width), layers.linear(4 * width, width)

        def forward(x):
            q, k, v = layers.transpose(qkv(norm1(x)).reshape(len(x), length, 3, HEADS, -1), (2, 0, 3, 1, 4))
            x = x + out(layers.causal_attention(q, k, v).swapaxes(1, 2).reshape(x.shape))
            return x + down(layers.gelu(up(norm2(x))))

        return forward

    letters, positions = layers.embedding(LETTERS, width), layers.embedding(length, width)
    first, second, norm, head = block(), block(), layers.layer_norm(width), layers.linear(width, LETTERS)
    places = layers.arange(length)
    return lambda codes: head(norm(second(first(letters(codes) + positions(places))))).reshape(-1, LETTERS)


def lstm(layers, length, width):
    letters, recur, head = layers.embedding(LETTERS, width), layers.lstm(width), layers.linear(width, LETTERS)
    return lambda codes: head(recur(letters(codes.T)).swapaxes(0, 1)).reshape(-1, LETTERS)


def resnet(layers, side, width):
    def block():
        conv1, norm1 = layers.conv(width, width), layers.batch_norm(width)
        conv2, norm2 = layers.conv(width, width), layers.batch_norm(width)
        return lambda x: layers.pool(layers.relu(x + norm2(conv2(layers.relu(norm1(conv1(x)))))))

    stem, first, second, head = layers.conv(3, width), block(), block(), layers.linear(width * (side // 4) ** 2, 10)
    return lambda images: head(layers.flatten(second(first(layers.relu(stem(images))))))


def _keeping(parameters, to_library, make, *args, **options):
    """Make a module, give its parameters their first values, and add them to the list."""
    module = make(*args, **options)
    for p in module.parameters():
        if p.requires_grad:
            p.data = to_library(initial(p.shape, len(parameters)))
            parameters.append(p)
    return module


def deltagrad_layers(parameters):
    import nn

    keep = partial(_keeping, parameters, np.asarray, dtype="float32")

    def causal_attention(q, k, v):
        mask = np.triu(np.full((q.shape[2],) * 2, -np.inf, "float32"), 1)
        return nn.softmax(q @ k.swapaxes(2, 3) / math.sqrt(q.shape[3]) + mask) @ v

    def lstm(width):
        inputs, recurrent = keep(nn.Linear, width, 4 * width, False), keep(nn.Linear, width, 4 * width)

        def forward(xs):
            h = cell = np.zeros(xs.shape[1:], "float32")
            states = []
            for x in inputs(xs):
                admit, hold, new, show = np.split(x + recurrent(h), 4, 1)
                cell = nn.sigmoid(hold) * cell + nn.sigmoid(admit) * np.tanh(new)
                h = nn.sigmoid(show) * np.tanh(cell)
                states.append(h)
            return np.stack(states)

        return forward

    return SimpleNamespace(
        linear=partial(keep, nn.Linear),
        embedding=partial(keep, nn.Embedding),
        layer_norm=partial(keep, nn.LayerNorm),
        batch_norm=partial(keep, nn.BatchNorm),
        conv=partial(keep, nn.Conv2d, size=3, padding=1, bias=False),
        lstm=lstm,
        causal_attention=causal_attention,
        pool=partial(nn.max_pool2d, size=2),
        flatten=nn.flatten,
        relu=nn.relu,
        gelu=nn.gelu,
        arange=np.arange,
        transpose=np.transpose,
    )


def to_pytorch(x):
    import torch

    return torch.from_numpy(x).to(memory_format=torch.channels_last) if x.ndim == 4 else torch.from_numpy(x)


def pytorch_layers(parameters):
    import torch
    from torch import nn

    keep = partial(_keeping, parameters, to_pytorch)

    def lstm(width):
        module = nn.LSTM(width, width)
        module.bias_ih_l0.requires_grad_(False).zero_()  # the others have one bias, not two
        keep(lambda: module)
        return lambda xs: module(xs)[0]

    return SimpleNamespace(
        linear=partial(keep, nn.Linear),
        embedding=partial(keep, nn.Embedding),
        layer_norm=partial(keep, nn.LayerNorm),
        batch_norm=partial(keep, nn.BatchNorm2d),
        conv=partial(keep, nn.Conv2d, kernel_size=3, padding=1, bias=False),
        lstm=lstm,
        causal_attention=partial(nn.functional.scaled_dot_product_attention, is_causal=True),
        pool=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        relu=torch.relu_,
        gelu=nn.GELU("tanh"),
        arange=torch.arange,
        transpose=torch.permute,
    )


def jax_layers(parameters):
    """A layer reads its parameters from the list when it is called. Images have their channels last."""
    import jax
    import jax.numpy as jnp

    def layer(f, *shapes, lay_out=np.transpose):
        start = len(parameters)
        parameters.extend([jnp.asarray(lay_out(initial(shape, start + k))) for k, shape in enumerate(shapes)])
        return lambda x: f(x, *parameters[start : start + len(shapes)])

    def linear(x, w, b):
        return (x.reshape(-1, len(w)) @ w + b).reshape(*x.shape[:-1], -1)

    def norm(axes, n):  # it keeps no running statistics, which spares JAX a little work
        return layer(lambda x, w, b: jax.nn.standardize(x, axes) * w + b, (n,), (n,))

    def convolve(x, w):
        return jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))

    def causal_attention(q, k, v):
        scores = q @ k.swapaxes(2, 3) / math.sqrt(q.shape[3])
        return jax.nn.softmax(jnp.where(np.tri(q.shape[2], dtype=bool), scores, -np.inf)) @ v

    def recur(xs, inputs, recurrent, bias):
        def step(state, x):
            admit, hold, new, show = jnp.split(x + state[0] @ recurrent, 4, 1)
            cell = jax.nn.sigmoid(hold) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(new)
            h = jax.nn.sigmoid(show) * jnp.tanh(cell)
            return (h, cell), h

        return jax.lax.scan(step, (jnp.zeros_like(xs[0]),) * 2, linear(xs, inputs, bias))[1]

    return SimpleNamespace(
        linear=lambda n_in, n_out: layer(linear, (n_out, n_in), (n_out,)),
        embedding=lambda *shape: layer(lambda codes, table: table[codes], shape, lay_out=np.asarray),
        layer_norm=partial(norm, -1),
        batch_norm=partial(norm, (0, 1, 2)),
        conv=lambda n_in, n_out: layer(convolve, (n_out, n_in, 3, 3), lay_out=lambda w: w.transpose(2, 3, 1, 0)),
        lstm=lambda n: layer(recur, (4 * n, n), (4 * n, n), (4 * n,)),
        causal_attention=causal_attention,
        pool=lambda x: x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).max((2, 4)),
        flatten=lambda x: x.transpose(0, 3, 1, 2).reshape(len(x), -1),
        relu=jax.nn.relu,
        gelu=jax.nn.gelu,
        arange=np.arange,
        transpose=np.transpose,
    )


NETWORKS = {
    "transformer, width 32": Network(transformer, batch=32, side=16, width=32),
    "transformer, width 128": Network(transformer, batch=16, side=64, width=128),
    "LSTM, width 48": Network(lstm, batch=12, side=24, width=48),
    "LSTM, width 128": Network(lstm, batch=32, side=64, width=128),
    "residual CNN, 8 channels": Network(resnet, batch=32, side=16, width=8),
    "residual CNN, 32 channels": Network(resnet, batch=32, side=32, width=32),
}

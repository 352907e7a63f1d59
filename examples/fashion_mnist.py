"""An image classifier on Zalando's Fashion-MNIST, from a folder of its four IDX files, gzipped or not.

python examples/fashion_mnist.py /usr/share/datasets/fashion-mnist    # Debian's dataset-fashion-mnist
python examples/fashion_mnist.py /usr/share/datasets/fashion-mnist --cnn
"""

import argparse
import gzip
import time
from functools import partial
from pathlib import Path

import numpy as np

import nn

SIZES, EPOCHS, BATCH, DECAY = [784, 256, 128, 100, 10], 15, 128, 0.85
CNN_EPOCHS, CNN_BATCH, CNN_DECAY = 3, 64, 0.4


def read_idx(folder, name):
    """An IDX file: two zero bytes, a type, the number of axes, their big-endian lengths, then the data."""
    path = Path(folder, name)
    content = path.read_bytes() if path.exists() else gzip.decompress(path.with_name(f"{name}.gz").read_bytes())
    if content[:3] != b"\0\0\x08":
        raise ValueError(f"{path} is not an IDX file of unsigned bytes")
    shape = np.frombuffer(content, ">u4", content[3], 4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def read_split(folder, split):
    images = read_idx(folder, f"{split}-images-idx3-ubyte")
    return images.reshape(len(images), -1) / np.float32(255), read_idx(folder, f"{split}-labels-idx1-ubyte")


def convolutional():
    options = {"rng": np.random.default_rng(0), "dtype": np.float32}
    pool = partial(nn.max_pool2d, size=2)
    return nn.Sequential(
        lambda x: x.reshape(-1, 1, 28, 28),
        *(nn.Conv2d(1, 16, 3, padding=1, **options), pool, nn.BatchNorm(16, dtype=np.float32), nn.relu),  # 14×14
        *(nn.Conv2d(16, 32, 3, padding=1, **options), pool, nn.BatchNorm(32, dtype=np.float32), nn.relu),  # 7×7
        nn.flatten,
        nn.MLP([32 * 7 * 7, 128, 10], nn.relu, **options),
    )


def main(folder, cnn=False):
    (x, y), test = read_split(folder, "train"), read_split(folder, "t10k")
    start = time.perf_counter()
    model = convolutional() if cnn else nn.MLP(SIZES, activation=nn.relu, rng=0, dtype=np.float32)
    epochs, batch, decay = (CNN_EPOCHS, CNN_BATCH, CNN_DECAY) if cnn else (EPOCHS, BATCH, DECAY)
    opt = nn.Adam(model.parameters(), lr=2e-3)

    def slow_down(history):
        opt.lr *= decay

    history = nn.fit(
        model, x, y, optimizer=opt, epochs=epochs, batch_size=batch, validation=test, on_epoch=slow_down, rng=0
    )
    print(f"test accuracy {history.val_accuracy[-1]:.2%} after {time.perf_counter() - start:.1f} s")
    return history.val_accuracy[-1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--cnn", action="store_true", help="train a convolutional network in place of the MLP")
    main(**vars(parser.parse_args()))

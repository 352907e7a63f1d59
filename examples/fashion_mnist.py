"""An image classifier on Zalando's Fashion-MNIST, from a folder of its four IDX files, gzipped or not.

python examples/fashion_mnist.py /usr/share/datasets/fashion-mnist    # Debian's dataset-fashion-mnist
"""

import argparse
import gzip
import time
from pathlib import Path

import numpy as np

import nn

SIZES, EPOCHS, BATCH, DECAY = [784, 256, 128, 100, 10], 15, 128, 0.85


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


def main(folder):
    (x, y), test = read_split(folder, "train"), read_split(folder, "t10k")
    start = time.perf_counter()
    model = nn.MLP(SIZES, activation=nn.relu, rng=0, dtype=np.float32)
    opt = nn.Adam(model.parameters(), lr=2e-3)

    def slow_down(history):
        opt.lr *= DECAY

    history = nn.fit(
        model, x, y, optimizer=opt, epochs=EPOCHS, batch_size=BATCH, validation=test, on_epoch=slow_down, rng=0
    )
    print(f"test accuracy {history.val_accuracy[-1]:.2%} after {time.perf_counter() - start:.1f} s")
    return history.val_accuracy[-1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    main(parser.parse_args().folder)

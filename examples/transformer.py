"""A character transformer of two blocks learns a short rhyme, and goes on from its first words."""

import numpy as np

import nn

TEXT = (
    "the slope runs back from loss to weight, and every layer takes its share. "
    "a step is small, a step is straight, and many steps will get you there. "
)
LETTERS = sorted(set(TEXT))
CONTEXT, WIDTH, HEADS = 16, 32, 4


class Attention(nn.Module):
    def __init__(self):
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        n, t, _ = x.shape
        q, k, v = self.qkv(x).reshape(n, t, 3, HEADS, -1).transpose(2, 0, 3, 1, 4)  # each (n, HEADS, t, size)
        mask = np.triu(np.full((t, t), -np.inf), 1)  # no letter sees those after it
        weights = nn.softmax(q @ k.swapaxes(2, 3) / np.sqrt(WIDTH / HEADS) + mask)
        return self.out((weights @ v).swapaxes(1, 2).reshape(n, t, WIDTH))


class Block(nn.Module):
    def __init__(self):
        self.norm1, self.attention = nn.LayerNorm(WIDTH), Attention()
        self.norm2, self.mlp = nn.LayerNorm(WIDTH), nn.MLP([WIDTH, 4 * WIDTH, WIDTH], nn.gelu)

    def forward(self, x):
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class Transformer(nn.Module):
    def __init__(self):
        self.letters, self.positions = nn.Embedding(len(LETTERS), WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(Block(), Block())
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, len(LETTERS))

    def forward(self, codes):
        x = self.letters(codes) + self.positions(np.arange(codes.shape[1]))
        return self.head(self.norm(self.blocks(x)))


def write(model, text):
    while len(text) < len(TEXT):
        codes = [LETTERS.index(letter) for letter in text[-CONTEXT:]]
        text += LETTERS[nn.predict(model, [codes])[0, -1].argmax()]
    return text


def main():
    np.random.seed(0)
    windows = np.lib.stride_tricks.sliding_window_view([LETTERS.index(letter) for letter in TEXT], CONTEXT + 1)
    model = Transformer()
    print("before:", write(model, "the slope"))
    opt = nn.AdamW(model.parameters(), 0.005)
    nn.fit(model, windows[:, :-1], windows[:, 1:], optimizer=opt, epochs=50, batch_size=33)
    print("after: ", text := write(model, "the slope"))
    return text


if __name__ == "__main__":
    main()

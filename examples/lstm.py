"""An LSTM, trained by a loop of your own, learns to finish sentences whose end depends on their first word."""

import numpy as np

import nn
from autograd import no_grad

SOUNDS = {"cat": "meow", "cow": "moo", "dog": "woof", "owl": "hoot", "hen": "cluck", "bee": "buzz"}
PLACES = ["in bed", "at home", "up high", "outside"]
LETTERS = " .abcdefghijklmnopqrstuvwxyz"
WIDTH, LENGTH = 48, 24


class LSTM(nn.Module):
    def __init__(self):
        self.letters = nn.Embedding(len(LETTERS), WIDTH)
        self.gates = nn.Linear(2 * WIDTH, 4 * WIDTH)
        self.head = nn.Linear(WIDTH, len(LETTERS))

    def forward(self, codes):
        h = cell = np.zeros((len(codes), WIDTH))
        states = []
        for x in self.letters(codes.T):  # one position of every sentence at a time
            keep, admit, show, new = np.split(self.gates(np.concatenate([x, h], 1)), 4, 1)
            cell = nn.sigmoid(keep + 4) * cell + nn.sigmoid(admit) * np.tanh(new)  # + 4: remember, at first
            h = nn.sigmoid(show) * np.tanh(cell)
            states.append(h)
        return self.head(np.stack(states, 1))


def encode(texts):
    return np.array([[LETTERS.index(letter) for letter in text] for text in texts])


@no_grad()
def finish(model, text):
    while len(text) < LENGTH and not text.endswith("."):
        text += LETTERS[model(encode([text]))[0, -1].argmax()]
    return text


def main():
    np.random.seed(0)
    sentences = [f"{animal} {place} says {sound}." for animal, sound in SOUNDS.items() for place in PLACES]
    codes = encode(sentence.ljust(LENGTH) for sentence in sentences)
    model = LSTM()
    opt = nn.Adam(model.parameters(), 0.005)
    for _ in range(100):
        for x, y in nn.batches(codes[:, :-1], codes[:, 1:], batch_size=12):
            opt.zero_grad()
            nn.cross_entropy(model(x), y).backward()
            nn.clip_grad_norm(model.parameters(), 1.0)
            opt.step()
    finished = [finish(model, f"{animal} at home") for animal in SOUNDS]
    print(*finished, sep="\n")
    return finished


if __name__ == "__main__":
    main()

"""Train a small neural network to read scikit-learn's handwritten digits."""

import argparse

from sklearn.datasets import load_digits
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import train_test_split

import duarray as np

RATE, MOMENTUM = 0.3, 0.9


def forward(x, parameters):
    w1, b1, w2, b2 = parameters
    hidden = np.maximum(x @ w1 + b1, 0)
    scores = hidden @ w2 + b2
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return hidden, powers / powers.sum(axis=1, keepdims=True)


def train(x, labels, width, steps):
    rng = np.random.default_rng(0)
    w1, w2 = rng.normal(0, 1 / 8, (64, width)), rng.normal(0, width**-0.5, (width, 10))
    parameters = [w1, np.zeros(width), w2, np.zeros(10)]
    velocities = [np.zeros_like(parameter) for parameter in parameters]
    wanted = np.eye(10)[labels]
    for step in range(1, steps + 1):
        hidden, chances = forward(x, parameters)
        error = (chances - wanted) / len(x)
        behind = (error @ w2.T) * (hidden > 0)
        slopes = x.T @ behind, behind.sum(axis=0), hidden.T @ error, error.sum(axis=0)
        for parameter, velocity, slope in zip(parameters, velocities, slopes, strict=True):
            velocity *= MOMENTUM
            velocity -= RATE * slope
            parameter += velocity
        if step % 50 == 0:
            print(f"step {step}: loss {-np.log((chances * wanted).sum(axis=1)).mean():.4f}")
    return parameters


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=512, help="of the hidden layer")
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()
    pixels, labels = map(np.array, load_digits(return_X_y=True))
    x, x_test, y, y_test = train_test_split(pixels / 16, labels, random_state=0, stratify=labels)
    parameters = train(x, y, options.width, options.steps)
    guesses = forward(x_test, parameters)[1].argmax(axis=1)
    print("Rows are the true digits, and columns the guesses:")
    print(confusion_matrix(y_test, guesses))
    print(f"{np.mean(guesses == y_test):.1%} right, of {len(y_test)} digits not seen in training")


if __name__ == "__main__":
    main()

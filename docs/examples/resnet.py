"""Say what a photograph shows, with a pretrained ResNet-18 written in NumPy.

The weights are `timm/resnet18.a1_in1k` from Hugging Face, downloaded on first use, or any
safetensors file with the same names.
"""

import argparse
import json
import sys

from PIL import Image, ImageOps
from safetensors.numpy import load_file

import duarray as np

MODEL = "timm/resnet18.a1_in1k"
LABELS_FROM = "microsoft/resnet-50"  # its configuration names the same thousand classes
MEAN, STD, SIDE = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 224


def windows(x, size, stride, **padding):
    """Every `size` x `size` patch of a batch of images, as (image, row, column, channel, y, x)."""
    edge = (size // 2, size // 2)
    padded = np.pad(x, ((0, 0), edge, edge, (0, 0)), **padding) if size > 1 else x
    view = np.lib.stride_tricks.sliding_window_view(padded, (size, size), axis=(1, 2))
    return view[:, ::stride, ::stride]


def convolve(x, kernel, stride):
    """`kernel` is (y, x, channel, filter)."""
    return np.tensordot(windows(x, len(kernel), stride), kernel, axes=((4, 5, 3), (0, 1, 2)))


def normalize(x, weights, name):
    scale = weights[f"{name}.weight"] / np.sqrt(weights[f"{name}.running_var"] + 1e-5)
    return (x - weights[f"{name}.running_mean"]) * scale + weights[f"{name}.bias"]


def block(x, weights, name, stride):
    y = convolve(x, weights[f"{name}.conv1.weight"], stride)
    y = np.maximum(normalize(y, weights, f"{name}.bn1"), 0)
    y = normalize(convolve(y, weights[f"{name}.conv2.weight"], 1), weights, f"{name}.bn2")
    if stride > 1:
        x = convolve(x, weights[f"{name}.downsample.0.weight"], stride)
        x = normalize(x, weights, f"{name}.downsample.1")
    return np.maximum(x + y, 0)


def softmax(x):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def classify(images, weights):
    """The probability of each class, for images of shape (image, row, column, colour)."""
    x = np.maximum(normalize(convolve(images, weights["conv1.weight"], 2), weights, "bn1"), 0)
    x = windows(x, 3, 2, constant_values=-np.inf).max(axis=(4, 5))
    for layer in (1, 2, 3, 4):
        x = block(x, weights, f"layer{layer}.0", 1 if layer == 1 else 2)
        x = block(x, weights, f"layer{layer}.1", 1)
    return softmax(x.mean(axis=(1, 2)) @ weights["fc.weight"].T + weights["fc.bias"])


def download(repository, name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, name)


def read_weights(path=None):
    weights = {}
    for name, stored in load_file(path or download(MODEL, "model.safetensors")).items():
        arranged = stored.transpose(2, 3, 1, 0) if stored.ndim == 4 else stored
        weights[name] = np.array(arranged, np.float32, order="C")
    return weights


def read_picture(path=None):
    """The middle of the picture, scaled as the network's training pictures were."""
    if path is None:
        from sklearn.datasets import load_sample_images

        path = load_sample_images().filenames[0]
    with Image.open(path) as opened:
        image = ImageOps.exif_transpose(opened).convert("RGB")
    square = ImageOps.fit(image, (SIDE, SIDE), Image.Resampling.BICUBIC, bleed=0.025)
    pixels = np.array(square).astype(np.float32) / 255
    return (pixels - np.array(MEAN, np.float32)) / np.array(STD, np.float32)


def read_labels(path):
    with open(path or download(LABELS_FROM, "config.json"), encoding="utf-8") as file:
        return json.load(file)["id2label"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="*", help="the default is scikit-learn's china.jpg")
    parser.add_argument("--weights", help="a safetensors file; then nothing is downloaded")
    parser.add_argument("--labels", help='a JSON file whose "id2label" names the classes')
    options = parser.parse_args()
    pictures = options.pictures or [None]
    try:
        images = np.stack([read_picture(path) for path in pictures])
        weights = read_weights(options.weights)
        labels = read_labels(options.labels) if options.labels or not options.weights else {}
    except OSError as error:
        sys.exit(f"{parser.prog}: {error}")
    for path, chances in zip(pictures, classify(images, weights), strict=True):
        print(path or "china.jpg")
        for index in np.argsort(-chances)[:5].tolist():
            print(f"{chances[index]:7.1%}  {index:3}  {labels.get(str(index), '')}".rstrip())


if __name__ == "__main__":
    main()

"""Synthetic images, and folders of them."""

import numpy as np
from PIL import Image


def stripes(n, shape=(24, 24), seed=0):
    """Lines that lie or stand, by turns, with a random phase and noise."""
    random = np.random.default_rng(seed)
    down, across = np.indices(shape) / np.array(shape)[:, None, None]
    y = np.array(["lying", "standing"])[np.arange(n) % 2]
    waves = [
        np.sin(25 * (down if label == "lying" else across) + random.uniform(0, 7)) for label in y
    ]
    noisy = 128 + 80 * np.array(waves) + random.normal(0, 15, (n, *shape))
    return noisy.clip(0, 255).astype(np.uint8), y


def write_folder(folder, images, labels):
    """Returns the files, in the order of the images."""
    files = [folder / str(label) / f"{number:03}.png" for number, label in enumerate(labels)]
    for file, image in zip(files, images, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(file)
    return files

"""Made-up files for the quick mode: the real ones' names, keys, columns and types, with few rows.

Each public function fills the folder that it is given.
"""

import gzip
import struct

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from .signals import hats

# The number of columns in each table.
REGRESSIONS = {
    **{"airfoil": 5, "energy": 8, "kin40k": 8, "elevators": 18, "parkinsons": 20, "pol": 26},
    **{"protein": 9, "pumadyn32nm": 32, "bike": 17, "skillcraft": 19},
}
CLASSIFICATIONS = {
    **{"page_blocks": 10, "waveform": 40, "pendigits": 16, "credit_g": 61, "cmc": 9, "sick": 51},
    **{"car": 21, "kr_vs_kp": 73, "pima": 8, "dermatology": 34},
}
WORDS = [f"word{number}" for number in range(200)]


def _mixtures(rng, n_rows, n_columns, n_parts=3):
    """Noisy rows from 0 to 1, their amounts, and the parts."""
    parts, amounts = rng.random((n_parts, n_columns)), rng.dirichlet([0.5] * n_parts, n_rows)
    return 0.8 * amounts @ parts + 0.2 * rng.random((n_rows, n_columns)), amounts, parts


def _labelled(rng, n_rows, n_columns, low, high, dtype):
    """Rows in a range, and the main part of each as its class."""
    X, amounts, _ = _mixtures(rng, n_rows, n_columns)
    return (low + (high - low) * X).astype(dtype), amounts.argmax(axis=1).astype(np.uint8)


def _split(rng, *columns):
    X, y = _labelled(rng, 120, *columns)
    return {"X_train": X[:80], "X_test": X[80:], "y_train": y[:80], "y_test": y[80:]}


def _phoneme(rng):
    X, y = _labelled(rng, 120, 256, -8000, 27_000, np.int16)
    speaker = np.repeat(["train.dr1.a.sa1", "test.dr1.b.sa1"], [80, 40])
    return {"X": X, "y": np.array(["aa", "dcl", "sh"])[y], "speaker": speaker}


def _tables(rng):
    arrays = {}
    for name, n_columns in (REGRESSIONS | CLASSIFICATIONS).items():
        X, y = _labelled(rng, 100, n_columns, 0, 10, np.float32)
        y = X[:, 0] * X[:, 1] if name in REGRESSIONS else y.astype(np.int16)
        if name in ("sick", "dermatology"):
            X[::7, 2] = np.nan
        arrays |= {f"{name}_X": X, f"{name}_y": y}
    return arrays


def _scenes(rng):
    arrays = {}
    for name, n_bands, n_parts in ("samson", 156, 3), ("jasper", 198, 4):
        X, amounts, spectra = _mixtures(rng, 60, n_bands, n_parts)
        arrays[f"{name}_X"] = (5000 * X).astype(np.uint16)
        arrays[f"{name}_spectra"] = spectra.astype(np.float32)
        arrays[f"{name}_amounts"] = amounts.astype(np.float16)
    return arrays


def _ecg(rng, n_samples=6000):
    """Counts, and the beats' times. Every fourth beat is wide, as an ectopic one is."""
    beats = np.arange(150, n_samples - 150, 250)
    beats += rng.integers(-20, 20, len(beats))
    signal = 300 * hats(beats, np.resize([4, 4, 4, 20], len(beats)), n_samples)
    return 1024 + signal + 5 * rng.normal(size=n_samples), beats


def data_folder(folder):
    rng = np.random.default_rng(0)
    ecg, beats = _ecg(rng)
    leads = np.c_[ecg, ecg / 2 + 5 * rng.normal(size=len(ecg))]
    for name, arrays in {
        "letter": _split(rng, 16, 0, 16, np.uint8),
        "satellite": _split(rng, 36, 27, 157, np.uint8),
        "usps": _split(rng, 256, -1000, 1000, np.int16),
        "phoneme": _phoneme(rng),
        "tables": _tables(rng),
        "scenes": _scenes(rng),
        "fermentation_ftir": {
            "X": _mixtures(rng, 100, 1047)[0].astype(np.float32),
            "wavenumber": np.linspace(428, 1833, 1047),
        },
        "ecg_mitbih100": {
            "ecg": leads.astype(np.int16),
            "beats": beats.astype(np.int32),
            "kinds": np.full(len(beats), "N"),
        },
        "ecg_mitbih208": {"ecg": _ecg(rng)[0].astype(np.uint16)},
    }.items():
        np.savez(folder / f"{name}.npz", **arrays)
    (folder / "set12").mkdir()
    for number in range(4):
        blobs = gaussian_filter(rng.normal(size=(256, 256)), 3)
        picture = 128 + 100 * np.tanh(blobs / blobs.std())
        Image.fromarray(picture.astype(np.uint8)).save(folder / "set12" / f"{number:02}.png")


def fashion_mnist(folder):
    X, y = _labelled(np.random.default_rng(0), 200, 784, 0, 255, np.uint8)
    for part, pixels, labels in ("train", X[:120], y[:120]), ("t10k", X[120:], y[120:]):
        for name, head, values in (
            ("images-idx3", struct.pack(">4i", 2051, len(pixels), 28, 28), pixels),
            ("labels-idx1", struct.pack(">2i", 2049, len(labels)), labels),
        ):
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(head + values.tobytes()))


def wordnet(folder):
    """A line has an offset, a subject's number, and after a bar the definition."""
    rng = np.random.default_rng(0)
    for part, count in ("noun", 1200), ("verb", 10), ("adj", 10), ("adv", 10):
        lines = ["  1 The lines of the licence begin with a space."]
        for offset in range(count):
            subject = offset % 30
            gloss = " ".join([WORDS[subject], *rng.choice(WORDS, rng.integers(4, 9))])
            lines.append(f"{offset:08} {subject:02} n 01 name 0 000 | {gloss}  ")
        (folder / f"data.{part}").write_text("\n".join(lines), encoding="utf-8")


def minilm(folder):
    """A narrow BERT with random weights, which knows the words of `wordnet`."""
    import torch
    from transformers import BertConfig, BertModel

    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    (folder / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
    torch.manual_seed(0)
    sizes = {"hidden_size": 96, "intermediate_size": 96, "num_hidden_layers": 4}
    BertModel(BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(folder)

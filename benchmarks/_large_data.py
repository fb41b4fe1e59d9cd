"""Data for large dictionaries: a planted set, and the activations of a language model."""

from pathlib import Path

import numpy as np
from scipy import sparse

from . import _stand_ins
from ._quick import size, source

WORDNET = Path("/usr/share/wordnet")  # Debian's wordnet-base
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TOKENS = size((400_000, 4000, 4000), (600, 130, 130))


def many_atoms(n_rows=200_000, n_features=128, n_atoms=4096, n_active=8, sigma=0.03, seed=0):
    """Rows made from a few of many atoms, of which most are rare, and those atoms."""
    rng = np.random.default_rng(seed)
    atoms = rng.normal(size=(n_atoms, n_features))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    rates = (np.arange(n_atoms) + 50.0) ** -0.7
    counts = rng.binomial(n_rows, n_active * rates / rates.sum())
    users = np.concatenate([rng.choice(n_rows, count, replace=False) for count in counts])
    sizes = 0.3 + np.abs(rng.normal(size=len(users)))
    codes = sparse.csc_matrix((sizes, users, np.cumsum([0, *counts])), (n_rows, n_atoms))
    rows = codes @ atoms + sigma * rng.normal(size=(n_rows, n_features))
    return rows.astype(np.float32), atoms


def share_found(found, truth):
    """The share of the true atoms that have a match above cosine 0.9."""
    found = (found / np.linalg.norm(found, axis=1, keepdims=True)).astype(np.float32)
    return float(np.mean(np.abs(truth.astype(np.float32) @ found.T).max(axis=1) > 0.9))


def wordnet_lines(part):
    """The entries for a part of speech, without the licence."""
    path = source(WORDNET, _stand_ins.wordnet) / f"data.{part}"
    return [line for line in path.read_text(encoding="utf-8").splitlines() if line[0].isdigit()]


def glosses():
    """WordNet's definitions, shuffled."""
    texts = {
        line.partition("| ")[2].strip()
        for part in ("noun", "verb", "adj", "adv")
        for line in wordnet_lines(part)
    }
    return list(np.random.default_rng(0).permutation(np.array(sorted(texts), object)))


def activations(folder, counts=TOKENS):
    """MiniLM's fourth layer, a row for each token: training, validation and test rows.

    No gloss is in two of the parts. The rows are kept in `folder`, as float16.
    """
    path = Path(folder) / "minilm.npy"
    if not path.exists():
        texts = iter(glosses())
        np.save(path, np.vstack([_tokens(texts, count) for count in counts]).astype(np.float16))
    return np.split(np.load(path, mmap_mode="r"), np.cumsum(counts)[:-1])


def _tokens(texts, count):
    import torch
    from transformers import AutoModel, AutoTokenizer

    name = source(MINILM, _stand_ins.minilm)
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModel.from_pretrained(name, num_hidden_layers=4).eval()
    by_length, total = {}, 0
    while total < count:
        tokens = tokenizer(next(texts), truncation=True)["input_ids"]
        by_length.setdefault(len(tokens), []).append(tokens)
        total += len(tokens) - 2  # without the marks for the start and the end
    with torch.no_grad():
        parts = [
            model(batch).last_hidden_state[:, 1:-1].flatten(0, 1).numpy()
            for group in by_length.values()
            for batch in torch.tensor(group).split(64)
        ]
    return np.random.default_rng(0).permutation(np.vstack(parts))[:count]

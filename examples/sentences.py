"""
The atoms of sentence embeddings
================================

Learn atoms from a language model's embeddings, and print the sentences that use each atom most.

The manual does not run this example: it needs torch and transformers, which downloads a model of
90 MB. The sentences are the lines of a file, if one is named, and otherwise WordNet's definitions
(Debian's ``wordnet-base``).
"""

import sys
from pathlib import Path

import numpy as np

from sklearn_sparse import SparseCodingLearner

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def definitions(count=8000):
    lines = Path("/usr/share/wordnet/data.noun").read_text().splitlines()
    texts = {line.partition("| ")[2].split(";")[0].strip() for line in lines if line[0].isdigit()}
    return np.random.default_rng(0).permutation(sorted(texts))[:count].tolist()


def embed(sentences):
    """The mean of each sentence's token vectors, at unit length."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    vectors = torch.empty(len(sentences), model.config.hidden_size)
    with torch.no_grad():
        # Sentences of similar length need little padding.
        for index in torch.tensor([len(each) for each in sentences]).argsort().split(64):
            batch = [sentences[i] for i in index]
            tokens = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
            states = model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]
            vectors[index] = torch.nn.functional.normalize(states.sum(dim=1))
    return vectors


sentences = Path(sys.argv[1]).read_text("utf-8").splitlines() if sys.argv[1:] else definitions()
X = embed(sentences)
model = SparseCodingLearner(
    2100,
    fit_method="map",
    positive_code=True,
    center=True,
    beta=50,  # with sigma, a penalty of beta × sigma² on each code
    sigma=0.05,
    sparse_output=True,
    random_state=0,
)
codes = model.fit_transform(X).tocsc()
explained = model.explained_variance_ratio_
print(f"{codes.nnz / len(X):.1f} atoms a sentence explain {explained.sum():.0%} of the variance")

for atom in np.argsort(-explained)[::175]:
    column = codes[:, [atom]]
    print(f"\nAtom {atom}, in {column.nnz} sentences:")
    for place in np.argsort(-column.data)[:4]:
        print(f"  {column.data[place]:.2f}  {sentences[column.indices[place]]}")

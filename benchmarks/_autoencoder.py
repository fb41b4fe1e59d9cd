"""The peer of large dictionaries: the top-k sparse autoencoder of EleutherAI's `sparsify`.

The package's trainer wants a transformer, so the loop over plain rows is here. It follows Gao et
al. (2024), "Scaling and evaluating sparse autoencoders": Adam, unit decoder rows, and an auxiliary
loss that revives dead units. The rate falls to zero over the last fifth of the time.
"""

import time

import numpy as np

_BATCH = 512
_AUXILIARY_WEIGHT = 1 / 32
_DEAD_AFTER = 20  # rows for each unit, without firing


def train(X, n_units, k, rate, seconds, measure=None, n_points=20, seed=0):
    """The autoencoder after this much CPU time, and pairs of a time and `measure` of it then."""
    import torch
    from sparsify import SparseCoder, SparseCoderConfig

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    X = torch.tensor(np.asarray(X), dtype=torch.float32)
    model = SparseCoder(X.shape[1], SparseCoderConfig(num_latents=n_units, k=k))
    model.b_dec.data = X.mean(dim=0)
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    idle, used, curve = torch.zeros(n_units), 0.0, []
    while used < seconds:
        for index in torch.randperm(len(X)).split(_BATCH):
            start = time.process_time()
            optimiser.param_groups[0]["lr"] = rate * min(5 * (1 - used / seconds), 1)
            out = model(X[index], dead_mask=idle > _DEAD_AFTER * n_units)
            (out.fvu + _AUXILIARY_WEIGHT * out.auxk_loss).backward()
            model.remove_gradient_parallel_to_decoder_directions()
            optimiser.step()
            optimiser.zero_grad()
            model.set_decoder_norm_to_unit_norm()
            idle += len(index)
            idle[out.latent_indices[out.latent_acts > 0]] = 0
            used += time.process_time() - start
            if measure and used >= seconds * (len(curve) + 1) / n_points:
                curve.append((used, measure(model)))
            if used >= seconds:
                break
    return model, curve


def atoms(model):
    return model.W_dec.detach().numpy()


def rebuild(model, X):
    """The rows as the autoencoder's own codes give them back."""
    import torch

    with torch.no_grad():
        return np.vstack([model(part).sae_out for part in torch.tensor(X).split(_BATCH)])


def encode(model, X):
    """The units that are on, row after row."""
    import torch

    with torch.no_grad():
        found = (model.encode(part)[:2] for part in torch.tensor(X).split(_BATCH))
        return np.concatenate([units[values > 0] for values, units in found])

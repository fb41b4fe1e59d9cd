"""Searching a model's saved form for its training rows."""

import pickle
from io import BytesIO

import numpy as np
from sklearn.preprocessing import normalize


def nearest_saved_cosine(model, rows):
    """The largest cosine between one of the rows and any saved vector of their length."""
    width, vectors = rows.shape[1], []

    class Collector(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                for axis in np.flatnonzero(np.equal(value.shape, width)):
                    vectors.append(np.moveaxis(value, axis, -1).reshape(-1, width))

    Collector(BytesIO()).dump(model)
    return np.abs(normalize(np.nan_to_num(np.vstack(vectors))) @ normalize(rows).T).max()

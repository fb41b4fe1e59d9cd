"""Learn from a stream, and from a Dask array. Needs the dask extra."""

import dask.array as da
import numpy as np
from distributed import Client

from sklearn_sparse import SparseCodingLearner


def main(n_rows=50_000):
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(12, 10))

    def read(count):
        codes = rng.laplace(size=(count, 12)) * (rng.random((count, 12)) < 0.2)
        return codes @ atoms + 0.3 * rng.normal(size=(count, 10))

    X_test, model = read(1000), SparseCodingLearner(12, random_state=0)
    for _ in range(n_rows // 500):
        model.partial_fit(read(rng.integers(1, 1000)))
    print(f"From a stream: {model.score(X_test):.2f} nats a row")

    with Client(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0"):
        # Every step reads from the chunks, so persist them if they fit in the cluster.
        X = da.from_array(read(n_rows), chunks=(n_rows // 4, -1)).persist()
        model = SparseCodingLearner(12, random_state=0).fit(X)
        print(f"From a cluster: {model.score(X_test):.2f} nats a row")
        codes = model.transform(X)  # lazy
        print(f"{(codes != 0).mean().compute():.0%} of the codes are not zero")


if __name__ == "__main__":
    main()

"""Learn atoms for handwritten digits, classify with the codes, and search without labels."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_sparse import SparseCodingFeatures, SparseCodingLearner
from sklearn_sparse.plot import plot_atoms


def main(n_atoms=256, betas=(2, 6), sigmas=(0.5, 1.0, 2.0)):
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    one_split = ShuffleSplit(1, test_size=0.25, random_state=0)
    classifier = LogisticRegression(max_iter=5000)

    print("Searching beta and sigma for a classifier. The first run also compiles, for a while.")
    learner = SparseCodingLearner(n_atoms, positive_code=True, center=True, random_state=0)
    pipeline = Pipeline([("scale", StandardScaler()), ("codes", learner), ("classify", classifier)])
    grid = {"codes__beta": betas, "codes__sigma": (0.25, 0.5)}
    search = GridSearchCV(pipeline, grid, cv=one_split, scoring="neg_log_loss").fit(X, y)
    best = search.best_estimator_["codes"]
    used = np.count_nonzero(search.best_estimator_[:-1].transform(X_test)) / len(X_test)
    print(f"  beta = {best.beta} and sigma = {best.sigma}: {used:.1f} of {n_atoms} atoms a digit")

    print(f"Logistic regression errors on {len(y_test)} held-out digits")
    features = SparseCodingFeatures(random_state=0).set_params(learner__n_components=n_atoms)
    models = {
        "pixels": classifier,
        "SparseCodingLearner": search.best_estimator_,
        "SparseCodingFeatures, with no search": make_pipeline(features, classifier),
    }
    for name, model in models.items():
        print(f"  {name}: {np.sum(model.fit(X, y).predict(X_test) != y_test)}")

    print("Searching sigma by likelihood, with no labels")
    density = SparseCodingLearner(32, random_state=0)
    search = GridSearchCV(density, {"sigma": sigmas}, cv=one_split).fit(X)
    print(f"  best: {search.best_params_}, held-out log-likelihood {search.score(X_test):.1f}")

    Path("output").mkdir(exist_ok=True)
    plot_atoms(best, (8, 8)).figure.savefig("output/digits.png", bbox_inches="tight")
    print("The atoms are in output/digits.png")


if __name__ == "__main__":
    main()

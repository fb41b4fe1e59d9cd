"""Features that are trained for the labels, before a linear classifier, with no settings."""

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from sklearn_sparse import SparseCodingFeatures


def main(n_rows=1200):
    X, X_test, y, y_test = train_test_split(
        *load_digits(return_X_y=True), train_size=n_rows, random_state=0
    )
    classifier = LogisticRegression(max_iter=5000)
    print(f"Accuracy on pixels:   {classifier.fit(X, y).score(X_test, y_test):.3f}")

    model = make_pipeline(SparseCodingFeatures(random_state=0, verbose=1), classifier).fit(X, y)
    print(f"Accuracy on features: {model.score(X_test, y_test):.3f}")


if __name__ == "__main__":
    main()

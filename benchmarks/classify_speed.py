"""The time that features take to learn, beside an RBF SVM on the same machine."""

from sklearn.pipeline import make_pipeline

from . import labelled
from .classify import Scaler, logistic, ours, svm
from .report import cpu_timed, header, row


def features():
    return make_pipeline(ours(seed=1), logistic(seed=1))


def tuned_svm(gamma):
    """With the settings that `classify` chooses for these data."""
    return make_pipeline(Scaler("common"), svm(seed=1, C=10, gamma=gamma))


def report(title, name, model, split):
    X, X_test, y, y_test = split
    fitting = cpu_timed(model.fit, X, y)[0]
    predicting, accuracy = cpu_timed(model.score, X_test, y_test)
    row(title, name, f"{100 * (1 - accuracy):.1f}", f"{fitting:.0f}", f"{predicting:.1f}")


def main(folder):
    usps = labelled.standard_split(folder, "usps", unit=1000)
    features().fit(usps[0][:50], usps[2][:50])  # loads the compiled kernels
    header("Time", "Rows", "Model", "Test error (%)", "Fit (s)", "Predict (s)")
    report("USPS", "features", features(), usps)
    report("USPS", "SVM", tuned_svm(1), usps)
    for n_rows in 12_000, 20_000, 60_000:
        title, split = f"Fashion, {n_rows:,} × 784", labelled.fashion(n_rows, half_size=False)
        is_svm = n_rows == 12_000  # its time grows with about the square of the rows
        report(title, *(("SVM", tuned_svm(2)) if is_svm else ("features", features())), split)

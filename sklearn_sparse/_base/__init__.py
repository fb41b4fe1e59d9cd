"""What every estimator shares of scikit-learn's contract: saving, callbacks and warnings."""

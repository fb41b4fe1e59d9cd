"""`SparseCodingLearner`, and how it learns.

`estimator` is scikit-learn's contract, and `jobs` has what its methods compute. `starting` makes
the first state. The loops in `trainer` and `stream` ask the current one of the `stages` for a step,
which it puts together from `updates`. `schedule` sets the rate, and says when a stage is over.
"""

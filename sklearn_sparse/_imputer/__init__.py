"""`SparseCodingImputer`, and its default model: Gaussian, and fitted in closed form."""

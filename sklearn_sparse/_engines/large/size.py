"""Which dictionaries count as large."""

MAX_SMALL_ATOMS = 2048  # their Gram matrix takes 32 MB


def is_large(n_atoms: int, n_features: int) -> bool:
    """Whether an array of atoms × atoms would be big, and bigger than the atoms themselves."""
    return n_atoms > max(MAX_SMALL_ATOMS, n_features)

"""Which dictionaries count as large."""

MAX_SMALL_ATOMS = 2048  # their Gram matrix takes 32 MB
MAX_GRAM_ATOMS = 16_384  # for the methods that need one, which then takes 2 GB
CROWDED = 4  # atoms for each feature


def is_large(n_atoms: int, n_features: int) -> bool:
    """Whether an array of atoms × atoms would be big, and bigger than the atoms themselves."""
    return n_atoms > max(MAX_SMALL_ATOMS, n_features)


def shortlists_pay(n_atoms: int, n_features: int) -> bool:
    """Whether lasso codes take less time without a Gram matrix, or it would be too big.

    The line is where both ways took as long on 4,096 rows, set-up included, in 16 to 256 features.
    """
    return n_atoms > 1024 + 4 * n_features or is_large(n_atoms, n_features)


def is_crowded(n_atoms: int, n_features: int) -> bool:
    """Whether a large dictionary has many atoms for each feature.

    Its likelihood then has cheap approximations. With fewer, a Gram matrix is still in proportion
    to the atoms.
    """
    return n_atoms > MAX_SMALL_ATOMS and n_atoms >= CROWDED * n_features

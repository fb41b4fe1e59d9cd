"""Engines for dictionaries whose Gram matrix would be too large.

A row meets all atoms only in float32 matrix products. These give it a shortlist of atoms, on
which the rest of the work is done.
"""

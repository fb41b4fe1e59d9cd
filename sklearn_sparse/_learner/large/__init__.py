"""Learning a dictionary of thousands of atoms, in time and memory in proportion to its size.

The stages keep a few numbers for each atom. All their work on rows and on whole atoms is in
`arithmetic`.
"""

"""Atoms that may start at any sample of a signal.

A signal is a slow baseline, plus events, plus Gaussian noise. An event is an atom at some position,
times an amplitude. Atoms have the axes (atom, sample, channel), and unit or zero norm.
"""

"""Sums over a batch of rows, and the rules that move each parameter by them."""

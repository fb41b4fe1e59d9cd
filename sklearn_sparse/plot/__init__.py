"""Pictures of a fitted model. They need matplotlib: install the ``plot`` extra.

Each function draws on `ax`, or on a new figure, and returns the axes. None shows or saves.
A model may be a learner, or a Pipeline, a fitted search or a wrapper that holds one.
"""

from ._atoms import plot_atoms
from ._events import plot_events
from ._fit import plot_loss, plot_prior
from ._search import plot_search

__all__ = ["plot_atoms", "plot_events", "plot_loss", "plot_prior", "plot_search"]

"""Where learning stands: a model, and what it makes of the strips."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array
from .model import Model
from .products import Activations, Events
from .strips import Strip


@dataclass(frozen=True, eq=False)
class State:
    """The model has only the atoms that are in use. The lists have an entry for each strip."""

    model: Model
    signals: list[Strip]  # whitened, and without their baselines
    events: list[Events]
    joined_lags: Array
    was_cut_short: bool = False  # whether the search for these events reached its limit on moves

    @cached_property
    def activations(self) -> list[Activations]:
        pairs = zip(self.events, self.signals, strict=True)
        return [self.model.activations(events, len(strip.values)) for events, strip in pairs]

    @cached_property
    def residuals(self) -> list[Array]:
        pairs = zip(self.signals, self.activations, strict=True)
        return [strip.residual(each, self.model.whitened) for strip, each in pairs]

    @cached_property
    def all_events(self) -> Events:
        return Events.joined(self.events)

    def by_atom(self, function: Callable[[Array], Array]) -> Array:
        """For each atom, the sum over its events of a function of the amplitude."""
        events = self.all_events
        return np.bincount(events.atom, function(events.amplitude), len(self.model.atoms))

    @property
    def counts(self) -> Array:
        return self.by_atom(np.ones_like)

    def with_model(self, **changes: Any) -> State:
        return replace(self, model=replace(self.model, **changes))

    def with_more(self, atoms: Array) -> State:
        model, more = self.model, (0, len(atoms))
        state = replace(self, joined_lags=np.pad(self.joined_lags, (more, more, (0, 0))))
        return state.with_model(
            atoms=np.concatenate([model.atoms, atoms]),
            jitter=np.pad(model.jitter, more, "maximum"),
            variation=np.pad(model.variation, more),
        )

    def without(self, goes: Array) -> State:
        """The atoms that stay are numbered anew. If none does, one that is zero is left."""
        model, numbers = self.model, np.cumsum(~goes) - 1
        events = [each.where(~goes[each.atom]) for each in self.events]
        events = [each._replace(atom=numbers[each.atom]) for each in events]
        stays = np.flatnonzero(~goes) if numbers[-1] >= 0 else [0]
        state = replace(self, events=events, joined_lags=self.joined_lags[stays][:, stays])
        return state.with_model(
            atoms=model.atoms[stays] * ~goes.all(),
            jitter=model.jitter[stays],
            variation=model.variation[stays],
        )

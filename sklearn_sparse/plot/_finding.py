"""Finding the learner inside a Pipeline, a search or a wrapper."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._types import Array


class Found(NamedTuple):
    learner: Any  # of a kind that was asked for
    wrapper: Any  # or None
    earlier_steps: tuple[Any, ...]  # those that rows pass through before they reach either

    def owner_of(self, attribute: str) -> Any:
        """The wrapper if it has its own version of a fitted attribute, or else the learner."""
        return self.wrapper if hasattr(self.wrapper, attribute) else self.learner

    def feature_names(self) -> Array | None:
        """The names of the atoms' entries: their owner's, or else those of earlier steps."""
        owner = self.owner_of("components_")
        if hasattr(owner, "feature_names_in_"):
            return owner.feature_names_in_
        if not self.earlier_steps or hasattr(self.wrapper, "patch_shape_"):
            return None
        try:
            names = self.earlier_steps[0].feature_names_in_
            for step in self.earlier_steps:
                names = step.get_feature_names_out(names)
        except AttributeError:
            return None
        return np.asarray(names) if len(names) == owner.n_features_in_ else None


def find_learner(model: Any, *kinds: type) -> Found:
    """The last one of these kinds, where there are several."""
    found = _find(model, kinds, ())
    if found is None:
        raise ValueError(
            f"model must be a fitted {' or '.join(kind.__name__ for kind in kinds)}, or a "
            "Pipeline, a search with refit=True or a wrapper that holds one, "
            f"got {type(model).__name__}."
        )
    return found


def _find(model: Any, kinds: tuple[type, ...], earlier: tuple[Any, ...]) -> Found | None:
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps if step not in (None, "passthrough")]
        found = (_find(steps[i], kinds, (*earlier, *steps[:i])) for i in range(len(steps))[::-1])
        return next(filter(None, found), None)
    if isinstance(model, kinds):
        check_is_fitted(model)
        return Found(model, None, earlier)
    if hasattr(model, "learner") or hasattr(model, "refit"):
        check_is_fitted(model)
    if isinstance(getattr(model, "learner_", None), kinds):
        return Found(model.learner_, model, earlier)
    if hasattr(model, "best_estimator_"):
        return _find(model.best_estimator_, kinds, earlier)
    return None

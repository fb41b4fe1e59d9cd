"""Pickles that name a class by its public path, so that private modules are free to move."""

import inspect
import pkgutil
import sys
from typing import Any, SupportsIndex

_PUBLIC_MODULES = ("sklearn_sparse", "sklearn_sparse.priors", "sklearn_sparse.decomposition")


class _PublicClass:
    """Stands in for a class. Unpickling it looks the class up by its public path."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __call__(self, *arguments: Any) -> Any:
        return pkgutil.resolve_name(self.path)(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self.path,)


class PickledByPublicName:
    """A mixin for public classes. A user's subclass is pickled in the usual way.

    Overwriting ``__module__`` would have the same effect, but it breaks `inspect.getsource`
    and `typing.get_type_hints`.
    """

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        cls, usual = type(self), super().__reduce_ex__(protocol)
        for module in _PUBLIC_MODULES:
            if getattr(sys.modules.get(module), cls.__name__, None) is cls:
                # Required arguments get None, which the saved state then overwrites.
                parameters = inspect.signature(cls).parameters.values()
                required = tuple(None for each in parameters if each.default is each.empty)
                return _PublicClass(f"{module}:{cls.__name__}"), required, *usual[2:]
        return usual

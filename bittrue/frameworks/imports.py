"""Runs a function once a package has been imported, so a program pays only for what it uses."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Watcher(MetaPathFinder):
    def __init__(self, actions: Mapping[str, Callable[[], object]]) -> None:
        self._actions = dict(actions)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._actions:
            return None
        others = (each for each in sys.meta_path if not isinstance(each, _Watcher))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            if module.__name__ in self._actions:
                self._actions.pop(module.__name__)()

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


@contextmanager
def when_imported(actions: Mapping[str, Callable[[], object]]) -> Iterator[None]:
    """Calls each package's function at once, if the package is there, or else after its import."""
    watcher = _Watcher({name: act for name, act in actions.items() if name not in sys.modules})
    for action in [act for name, act in actions.items() if name in sys.modules]:
        action()
    sys.meta_path.insert(0, watcher)
    try:
        yield
    finally:
        sys.meta_path.remove(watcher)

"""Importing a model's shared Python from the text that the ledger keeps, and never from the files."""

import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_IMPORTS = threading.RLock()
"""Modules belong to the whole process, and in the review app two threads may need two versions of one."""


class _Importer(MetaPathFinder, Loader):
    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self.paths = {path.removesuffix(".py").removesuffix("/__init__").replace("/", "."): path for path in texts}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.paths:
            return None
        return ModuleSpec(name, self, is_package=self.paths[name].endswith("/__init__.py"))

    def exec_module(self, module: ModuleType) -> None:
        path = self.paths[module.__name__]
        exec(compile(self.texts[path], path, "exec"), vars(module))


@contextmanager
def importable(texts: Mapping[str, str]) -> Iterator[None]:
    """Afterwards they are forgotten, since the next model may run another version of them."""
    importer = _Importer(texts)
    with _IMPORTS:
        displaced = {name: sys.modules.pop(name) for name in importer.paths if name in sys.modules}
        sys.meta_path.insert(0, importer)
        try:
            yield
        finally:
            sys.meta_path.remove(importer)
            for name in importer.paths:
                sys.modules.pop(name, None)
            sys.modules.update(displaced)

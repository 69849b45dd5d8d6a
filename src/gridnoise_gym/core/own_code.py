"""Importing and hashing users' modules, which experiment files name as `"module:Name"`."""

import hashlib
import importlib
import itertools
import sys
from collections.abc import Iterable
from pathlib import Path

from gridnoise_gym.core.checks import GridnoiseError

_folders: list[Path] = []  # the folders added to the import path, in order
_first_texts: dict[str, list[bytes]] = {}  # each module's source when it was first hashed


def _module_of(path: object) -> str:
    return path.partition(":")[0] if isinstance(path, str) and ":" in path else ""


def _texts(files: Iterable[Path]) -> list[bytes]:
    return [file.read_bytes().replace(b"\r\n", b"\n") for file in files]


def _texts_in(folder: Path, top: str) -> list[bytes]:
    return _texts([*folder.glob(f"{top}.py"), *sorted(folder.glob(f"{top}/**/*.py"))])


def make_importable(path: object, folder: Path) -> None:
    """Add `folder` to the import path if it holds the module that `"module:Name"` refers to.

    An installed module of the same name still comes first.
    """
    top, place = _module_of(path).partition(".")[0], folder.resolve()
    if not top.isidentifier() or not any((place / name).exists() for name in (top, f"{top}.py")):
        return
    earlier = itertools.takewhile(lambda each: each != place, _folders)
    first = next((each for each in earlier if _texts_in(each, top)), None)
    if first and _texts_in(place, top) not in ([], _texts_in(first, top)):
        raise GridnoiseError(
            f"{first} and {place} hold different modules named {top}, and one process can import "
            "only the first. Rename one, or run each experiment in a process of its own."
        )
    if str(place) not in sys.path:
        sys.path.append(str(place))
        _folders.append(place)
        importlib.invalidate_caches()


def is_portable(path: object) -> bool:
    """Return whether `path` is a `"module:Name"` that another process could import."""
    return _module_of(path) not in ("", "__main__")


def hash_of(paths: Iterable[object], runs_here: bool = True) -> str:
    """Hash the source of the modules that `paths` name, each with its whole package.

    The result is empty if they name no module. With `runs_here`, raise if a module was edited since
    it was first hashed, because this process would still run the old code.
    """
    texts: list[bytes] = []
    for top in sorted({_module_of(path).partition(".")[0] for path in paths if is_portable(path)}):
        module = importlib.import_module(top)
        folders = getattr(module, "__path__", ())
        files = sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
        if not folders and (file := getattr(module, "__file__", None)):
            files.append(Path(file))
        own = _texts(files)
        if _first_texts.setdefault(top, own) != own and runs_here:
            raise GridnoiseError(f"{top} was edited after it was imported. Restart Python.")
        texts += own
    return hashlib.sha256(b"\0".join(texts)).hexdigest()[:16] if texts else ""

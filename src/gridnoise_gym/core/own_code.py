"""Users' modules, which experiment files name as `"module:Name"`."""

import hashlib
import importlib
import itertools
import sys
from collections.abc import Iterable
from pathlib import Path

from gridnoise_gym.core.checks import GridnoiseError

_folders: list[Path] = []  # those put on the import path, in its order
_first_texts: dict[str, list[bytes]] = {}  # of each module, when it was first hashed


def _module_of(path: object) -> str:
    return path.partition(":")[0] if isinstance(path, str) and ":" in path else ""


def _texts(files: Iterable[Path]) -> list[bytes]:
    return [file.read_bytes().replace(b"\r\n", b"\n") for file in files]


def _texts_in(folder: Path, top: str) -> list[bytes]:
    return _texts([*folder.glob(f"{top}.py"), *sorted(folder.glob(f"{top}/**/*.py"))])


def make_importable(path: object, folder: Path) -> None:
    """If the module of `path` lies in `folder`, let imports find it. Installed ones come first."""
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
    """Whether another process could import what `path` names."""
    return _module_of(path) not in ("", "__main__")


def hash_of(paths: Iterable[object], runs_here: bool = True) -> str:
    """A hash of the modules that `paths` name, each with its whole package; empty if none.

    Code that `runs_here`, and not in a new process, stays as imported. So an edit is refused.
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

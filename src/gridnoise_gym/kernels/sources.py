"""The source files that can go into a kernel's machine code, and a hash of them.

Compiled code reaches a function or a constant through its module's imports, with two exceptions.
An implementation of a stub is found through a class, and an overload through what it overloads.
"""

import functools
import hashlib
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable
from importlib.util import resolve_name
from pathlib import Path

_PACKAGE = "gridnoise_gym"
_FOLDER = Path(__file__).resolve().parent.parent
# Patterns stand in for a parser, which would slow every start. A test compares the two.
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) )?import (\((?:#.*|[^)])*|.*)", re.MULTILINE)
_OVERLOAD = re.compile(r"overload(?<!\woverload)\w*\(\s*([\w.]+)")

_PATHS = {
    ".".join(path.relative_to(_FOLDER.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in _FOLDER.rglob("*.py")
}
# The texts are read at import, so that they are those of the code that this process runs.
_TEXTS = {module: path.read_text("latin-1") for module, path in _PATHS.items() if path.is_file()}
# This maps each module to the modules that have implemented a stub for one of its classes.
_implementers: defaultdict[str, set[str]] = defaultdict(set)


def note_implementation(cls: type, function: object) -> None:
    """Record that kernels which use the class `cls` depend on the module of `function`.

    They also depend on the modules of the calling code, which registered that function. An edit to
    any of these then invalidates the kernels' cached machine code.
    """
    modules, frame = _implementers[cls.__module__], inspect.currentframe()
    modules.add(function.__module__)
    while frame := frame and frame.f_back:
        modules.add(frame.f_globals.get("__name__", ""))
        if frame.f_code.co_name == "<module>":
            break


@functools.cache
def imports_of(module: str) -> set[str]:
    """Return the modules of this package that the import statements of `module` give access to."""
    package = module if _PATHS[module].stem == "__init__" else module.rpartition(".")[0]
    found = set()
    for origin, names in _IMPORT.findall(_TEXTS[module]):
        origin = resolve_name(origin, package)
        names = re.sub(r"#.*| as \w+", "", names)
        bound = {f"{origin}.{name}" for name in re.findall(r"[\w*]+", names)}
        # `import gridnoise_gym.x` binds the top level, whose names are loaded lazily from anywhere.
        if (origin == _PACKAGE and not _TEXTS.keys() >= bound) or f".{_PACKAGE}" in bound:
            return set(_TEXTS)
        if origin.startswith(_PACKAGE):
            within = tuple(f"{name}." for name in bound & _TEXTS.keys())
            found |= {origin, *bound, *(name for name in _TEXTS if name.startswith(within))}
    return found & _TEXTS.keys()


@functools.cache
def _overloaders() -> list[str]:
    """Return the modules that overload a function from elsewhere, which any kernel may call."""
    return [
        module
        for module, text in _TEXTS.items()
        if any(f"def {name}(" not in text for name in _OVERLOAD.findall(text))
    ]


def reachable_from(modules: Iterable[str]) -> set[str]:
    """Return the names of all modules whose code or constants a kernel in `modules` can reach."""
    found, waiting = set(), {*modules, *_overloaders()}
    while waiting:
        found.add(module := waiting.pop())
        if module in _TEXTS:
            waiting |= (imports_of(module) | _implementers[module]) - found
    return found


def hash_of_sources(modules: Iterable[str]) -> str | None:
    """Return a hash of the source of `modules` and of all modules that their kernels can reach.

    It is None if some of that is a user's, or has been edited while this process ran: nobody can
    then tell which version was imported.
    """
    digest = hashlib.sha256()
    for module in sorted(reachable_from(modules)):
        if module not in _TEXTS or _TEXTS[module] != _PATHS[module].read_text("latin-1"):
            return None
        digest.update(f"{module}\0{_TEXTS[module]}\0".encode())
    return digest.hexdigest()

"""A disk cache for compiled kernels that cannot go stale.

numba's own cache watches only the file that defines a kernel, while ours inline code from many
files. It also numbers the signatures of a kernel in one shared index, so two processes that
compile different tasks at once can swap them, and it runs damaged machine code. Here each
signature has one file, with a checksum, named after a hash of all that could go into it:
the sources that the kernel's module and the classes in the signature can reach.

Kernels for users' rules are never stored, because no list of files covers all that they can use.
"""

import contextlib
import hashlib
import pickle
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import caching, config, serialize

from gridnoise_gym.core.files import replacing
from gridnoise_gym.kernels.sources import hash_of_sources

_CHECKSUM_BYTES = 32
# A numba type of these kinds is fully described by its name.
_PLAIN = types.Number, types.Boolean, types.NoneType, types.Array, types.Record


def is_built_in(definition: type | Callable[..., Any]) -> bool:
    """Return whether a class or a function was defined in this package."""
    return str(definition.__module__).partition(".")[0] == "gridnoise_gym"


def _classes_in(kinds: Iterable[Any]) -> Iterator[type]:
    """Yield the class of each NamedTuple among some numba types, however they are nested.

    Any other type that is not plain may bring code with it. Its class is numba's, not ours.
    """
    for kind in kinds:
        if isinstance(kind, types.TypeRef):
            yield from _classes_in([kind.instance_type])
        elif isinstance(kind, types.BaseTuple):
            if isinstance(kind, types.BaseNamedTuple):
                yield kind.instance_class
            yield from _classes_in(kind)
        elif not isinstance(kind, _PLAIN):
            yield type(kind)


class SourceCache(caching.FunctionCache):  # type: ignore[misc]
    """A version of numba's cache that is keyed on the source. A failure only costs a compile."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with contextlib.suppress(Exception):
            target_context.refresh()
            if path := self._path(sig, target_context.codegen()):
                data = path.read_bytes()
                checksum, code = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
                if checksum == _checksum(path, code):
                    return self._impl.rebuild(target_context, pickle.loads(code))
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            if (path := self._path(sig, data.codegen)) and self._impl.check_cachable(data):
                code = serialize.dumps(self._impl.reduce(data))
                self._impl.locator.ensure_cache_path()
                with replacing(path) as file:
                    file.write(_checksum(path, code) + code)

    def _path(self, sig: Any, codegen: Any) -> Path | None:
        """Return the cache file for a signature, or None if its machine code must not be stored."""
        modules = [cls.__module__ for cls in _classes_in(sig)]
        sources = hash_of_sources([__name__, self._py_func.__module__, *modules])
        if sources is None:
            return None
        machine = numba.__version__, codegen.magic_tuple(), config.BOUNDSCHECK
        key = sources, modules, str(sig), machine
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
        return Path(self.cache_path, f"{self._impl.filename_base}.{digest}.nbc")


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def cache_for(function: Callable[..., Any]) -> caching.FunctionCache | caching.NullCache:
    """Return the disk cache for a kernel.

    A user's function gets a cache that stores nothing, and so does any kernel if no folder is
    writable.
    """
    with contextlib.suppress(Exception):
        if is_built_in(function):
            return SourceCache(function)
    return caching.NullCache()

"""Reading the tables of a TOML file, with errors that name the key."""

import contextlib
import itertools
import math
import tomllib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

from gridnoise_gym.core import checks
from gridnoise_gym.core.files import decode_text

T = TypeVar("T")
MAX_BYTES = 2**22
MAX_COMBINATIONS = 100_000


def read_toml(path: Path) -> dict[str, Any]:
    """The contents of a TOML file."""
    try:
        if path.stat().st_size <= MAX_BYTES:
            text = decode_text(path.read_bytes())
            return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except OSError as error:
        raise checks.GridnoiseError(f"cannot read the file: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise checks.GridnoiseError(f"this is not valid TOML: {error}.") from None
    raise checks.GridnoiseError(f"the file is larger than {MAX_BYTES >> 20} MB.")


def find_file(what: str, name_or_path: str | Path, built_in: dict[str, Path]) -> Path:
    """The file of a built-in name, or else the file at that path."""
    path = built_in.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise checks.GridnoiseError(
            f"{str(name_or_path)!r} is neither a file nor a built-in {what}. "
            + checks.suggestion(name_or_path, built_in)
        )
    return path


def parse_value(key: str, text: str) -> Any:
    """One value as a TOML file writes it. Text may go without quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("[", "{", '"', "'")):
            raise checks.GridnoiseError(f"{key}: this is not valid TOML: {error}.") from None
        return text


@contextlib.contextmanager
def within(where: str) -> Iterator[None]:
    """Put `where` before the message of any error about bad input."""
    try:
        yield
    except checks.GridnoiseError as error:
        raise type(error)(f"{where}: {error}") from None


def table(value: Any, known: Collection[str] | None = None) -> dict[str, Any]:
    """A copy of `value`, which must be a table, and have only `known` keys if those are given."""
    if not isinstance(value, dict):
        raise checks.GridnoiseError(f"this must be a table, not {checks.shown(value)}.")
    if known is not None:
        checks.known_keys("key", value, known)
    return dict(value)


def table_or_name(value: Any, key: str) -> dict[str, Any]:
    """As `table`, but text alone stands for a table with only this `key`."""
    return table({key: value} if isinstance(value, str) else value)


def learner_entry(entry: Any, default: str | None = None) -> tuple[str, str, dict[str, Any]]:
    """The name, the algorithm and the settings in an entry of `learners`."""
    given = table_or_name(entry, "algorithm")
    algorithm = text("algorithm", given.pop("algorithm", default))
    return text("name", given.pop("name", algorithm)), algorithm, given


def each(name: str, value: Any, read: Callable[[Any], T]) -> list[T]:
    """Read each entry of a list, which must have some. A single value counts as a list of one."""
    entries = value if isinstance(value, list) else [value]
    if value is None or not entries:
        raise checks.GridnoiseError(f"{name} needs at least one entry.")
    results = []
    for number, entry in enumerate(entries, 1):
        with within(f"{name}, entry {number}"):
            results.append(read(entry))
    return results


def check_count(combinations: int) -> None:
    """Refuse more levels, or cells of a sweep, than a run could finish."""
    if combinations > MAX_COMBINATIONS:
        raise checks.GridnoiseError(
            f"this makes {combinations:,} combinations, and the limit is {MAX_COMBINATIONS:,}. "
            "Lists are crossed: for chosen pairs of values, write an entry for each."
        )


def crossed(lists: list[list[T]]) -> list[tuple[T, ...]]:
    """Every combination of one value from each list."""
    check_count(math.prod(map(len, lists)))
    return list(itertools.product(*lists))


def choices(name: str, value: Any, known: Collection[str]) -> list[str]:
    """A list of `known` strings, each at most once."""
    chosen = each(name, value, lambda entry: checks.choice("it", entry, known))
    distinct(name, chosen)
    return chosen


def text(name: str, value: Any) -> str:
    """`value`, which must be a string."""
    if not isinstance(value, str):
        raise checks.GridnoiseError(f"{name} must be text in quotes, not {checks.shown(value)}.")
    return value


def distinct(what: str, names: list[str]) -> None:
    """Refuse a name that stands twice: its results would be mixed."""
    for name in names:
        if names.count(name) > 1:
            raise checks.GridnoiseError(
                f"two {what} are called {name!r}. Remove one, or give each its own name."
            )

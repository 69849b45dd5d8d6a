"""Reading and checking the tables of experiment and study files, with errors that name the key.

The keys at the top of a file are the fields of a `Section`, which pydantic checks. The entries
below them, such as envs and learners, are checked with the functions here as they are built.
"""

import contextlib
import itertools
import math
import tomllib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from gridnoise_gym.core import checks
from gridnoise_gym.core.files import decode_text

T = TypeVar("T")
MAX_BYTES = 2**22
MAX_COMBINATIONS = 100_000
# Our wording for pydantic's types of error. A `value_error` comes from one of our validators.
_MESSAGES = {
    "value_error": "{error}",
    "string_type": "{key} must be text in quotes, not {value}.",
    "bool_type": "{key} must be true or false, not {value}.",
}


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file into a dict, or raise an error that says why it cannot be read."""
    text = ""
    try:
        if path.stat().st_size <= MAX_BYTES:
            text = decode_text(path.read_bytes())
            return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except OSError as error:
        raise checks.GridnoiseError(f"cannot read the file: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        message = f"this is not valid TOML: {error}."
        if "\N{NO-BREAK SPACE}" in text:  # An editor shows it as a plain space.
            message += " The file has no-break spaces. Outside quotes, replace them by plain ones."
        raise checks.GridnoiseError(message) from None
    raise checks.GridnoiseError(f"the file is larger than {MAX_BYTES >> 20} MB.")


def find_file(what: str, name_or_path: str | Path, built_in: dict[str, Path]) -> Path:
    """Return the path of a built-in experiment or study of this name, or else of a user's file."""
    path = built_in.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise checks.GridnoiseError(
            f"{str(name_or_path)!r} is neither a file nor a built-in {what}. "
            + checks.suggestion(name_or_path, built_in)
        )
    return path


def parse_value(key: str, text: str) -> Any:
    """Parse one value from the command line as TOML. Plain text may go without quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("[", "{", '"', "'")):
            raise checks.GridnoiseError(f"{key}: this is not valid TOML: {error}.") from None
        return text


@contextlib.contextmanager
def within(where: str) -> Iterator[None]:
    """Put `where` before the message of any error about bad input that the `with` block raises."""
    try:
        yield
    except checks.GridnoiseError as error:
        raise type(error)(f"{where}: {error}") from None


def table(value: object, known: Collection[str] | None = None) -> dict[str, Any]:
    """Return a copy of a file's table.

    Raise if `value` is no table, or has a key not in `known`.
    """
    if not isinstance(value, dict):
        raise checks.GridnoiseError(f"this must be a table, not {checks.shown(value)}.")
    if known is not None:
        checks.known_keys("key", value, known)
    return dict(value)


def table_or_name(value: object, key: str) -> dict[str, Any]:
    """Return a copy of a file's table, where a bare string stands for `{key: string}`."""
    return table({key: value} if isinstance(value, str) else value)


def learner_entry(entry: object, default: str | None = None) -> tuple[str, str, dict[str, Any]]:
    """Split an entry of a file's `learners` into its name, its algorithm and its settings."""
    given = table_or_name(entry, "algorithm")
    algorithm = text("algorithm", given.pop("algorithm", default))
    return text("name", given.pop("name", algorithm)), algorithm, given


def entries(name: str, value: object) -> list[Any]:
    """Return the entries of the key `name`, which must have some. A single value counts as one."""
    if value is None or value == []:
        raise checks.GridnoiseError(f"{name} needs at least one entry.")
    return value if isinstance(value, list) else [value]


def each(name: str, value: object, read: Callable[[Any], T]) -> list[T]:
    """Call `read` on each entry of the key `name`, and say in any error which entry it was."""
    results = []
    for number, entry in enumerate(entries(name, value), 1):
        with within(f"{name}, entry {number}"):
            results.append(read(entry))
    return results


def check_count(combinations: int) -> None:
    """Raise if a file makes more noise levels, or cells of a sweep, than a run could finish."""
    if combinations > MAX_COMBINATIONS:
        raise checks.GridnoiseError(
            f"this makes {combinations:,} combinations, and the limit is {MAX_COMBINATIONS:,}. "
            "Lists are crossed: for chosen pairs of values, write an entry for each."
        )


def crossed(lists: list[list[T]]) -> list[tuple[T, ...]]:
    """Return every combination of one value from each list, or raise if there are too many."""
    check_count(math.prod(map(len, lists)))
    return list(itertools.product(*lists))


def read_choices(name: str, value: object, known: Collection[str]) -> list[str]:
    """Return the entries of the key `name`, which must be `known` names and all different."""
    chosen = each(name, value, lambda entry: checks.choice("it", entry, known))
    distinct(name, chosen)
    return chosen


def text(name: str, value: object) -> str:
    """Return the value of the key `name`, or raise if it is not a string."""
    if not isinstance(value, str):
        raise checks.GridnoiseError(f"{name} must be text in quotes, not {checks.shown(value)}.")
    return value


def distinct(what: str, names: list[str]) -> None:
    """Raise if two entries of a file have the same name, since their results would be mixed."""
    for name in names:
        if names.count(name) > 1:
            raise checks.GridnoiseError(
                f"two {what} are called {name!r}. Remove one, or give each its own name."
            )


class Section(BaseModel):
    """A table of a TOML file that pydantic checks. It has a field for each key of the table.

    A key whose contents depend on other keys, an env or a learner has the type `object`, and the
    code that uses it checks it.
    """

    model_config = ConfigDict(strict=True, defer_build=True)

    @classmethod
    def read(cls, given: object) -> Self:
        """Check a table from a file, and raise a `GridnoiseError` that names its first mistake."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise checks.GridnoiseError(_message(error.errors()[0])) from None

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Return the default value of each key of the table, or None for a key that has none."""
        fields = cls.model_fields.items()
        return {key: None if each.is_required() else each.get_default() for key, each in fields}

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: object) -> dict[str, Any]:
        """Refuse unknown keys with the nearest known one, and fill in the keys that are left out.

        A required key that is missing becomes None, so its own check says what would be right.
        """
        return cls.defaults() | table(given, cls.model_fields)


def _message(error: ErrorDetails) -> str:
    """Turn one of pydantic's errors into a sentence that names the key and what would be right."""
    template = _MESSAGES.get(error["type"], "{key} cannot be {value}.")
    key = ".".join(map(str, error["loc"]))
    return template.format(key=key, value=checks.shown(error["input"]), **error.get("ctx", {}))


def checked_by(check: Callable[..., object], *arguments: object) -> BeforeValidator:
    """Return a pydantic validator that passes a key of a settings file through `check`.

    The key's value is replaced by `check(key, value, *arguments)`.
    """
    return BeforeValidator(lambda value, info: check(info.field_name, value, *arguments))


def whole(low: int, high: int = 2**63 - 1) -> BeforeValidator:
    """Return a validator that accepts a whole number from `low` to `high`."""
    return checked_by(checks.integer, low, high)


def number(low: float, high: float) -> BeforeValidator:
    """Return a validator that accepts any number from `low` to `high`, and makes it a float."""
    return checked_by(checks.number, low, high)


def choices(known: Collection[str]) -> BeforeValidator:
    """Return a validator that accepts one or more of the `known` names, each at most once."""
    return checked_by(read_choices, known)

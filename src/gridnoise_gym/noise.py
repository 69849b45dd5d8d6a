"""The context: the noise on a task's transition function, as one frozen, validated value."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple

from gridnoise_gym.core import checks

if TYPE_CHECKING:
    import pandas as pd

# Kernels know a distribution or a support by its position here.
DISTRIBUTIONS = ("gaussian", "poisson")
SUPPORTS = ("legal", "all", "states")
MAX_LEVEL = 100.0


class ContextField(NamedTuple):
    """One field of the context. Records, selectors, levels, columns and options follow from it.

    Attributes:
        default: Its value in the clean task.
        help: A line for the command's help.
        kind: `float`, `int` or `str`.
        values: The bounds of a number, or the names of a choice.
        is_level: Whether experiments, studies and `ContextRanges` can vary it.
    """

    default: Any
    help: str
    kind: type
    values: tuple[Any, ...]
    is_level: bool = False


def _field(*arguments: Any, **named: Any) -> Any:
    declared = ContextField(*arguments, **named)
    return field(default=declared.default, metadata={"declared": declared})


@dataclass(frozen=True, slots=True)
class Noise:
    """One noisy version of a task. The default is the clean task.

    Attributes:
        mean: The mean of the weights, before a Gaussian's absolute value is taken. 0 to 100.
        std: The standard deviation of Gaussian weights. 0 to 100.
        distribution: `"gaussian"`, or `"poisson"`, which takes `mean` alone.
        support: Where a jump can land: `"legal"`, `"all"` or `"states"`.
        noise_seed: Picks the weights, and so the MDP. It has no part in picking the trajectory.
        slip: The probability that the action is replaced by a legal one, drawn uniformly.
        density: The share of rows that can jump. The others are clean.
        branching: The number of targets that each row has of its own; None for all of them.
    """

    mean: float = _field(0.0, "The mean of the weights.", float, (0, MAX_LEVEL), is_level=True)
    std: float = _field(0.0, "Their standard deviation.", float, (0, MAX_LEVEL), is_level=True)
    distribution: str = _field("gaussian", "gaussian or poisson.", str, DISTRIBUTIONS)
    support: str = _field("legal", "legal, all or states.", str, SUPPORTS)
    noise_seed: int = _field(0, "Picks the MDP.", int, (0, 2**63 - 1))
    slip: float = _field(0.0, "The chance of a random action.", float, (0, 1), is_level=True)
    density: float = _field(1.0, "The share of rows that jump.", float, (0, 1), is_level=True)
    branching: int | None = _field(None, "The targets of a row.", int, (1, 10**6), is_level=True)

    def __post_init__(self) -> None:
        for name in FIELDS:
            object.__setattr__(self, name, checked_field(name, getattr(self, name)))
        if self.distribution == "poisson" and self.std:
            raise checks.GridnoiseError(
                f"distribution='poisson' takes mean alone: std must be 0, not {self.std:g}."
            )

    def replace(self, **changes: Any) -> "Noise":
        """Return a copy of this context with some fields changed."""
        return Noise(**(as_changes(self) | as_changes(changes)))


FIELDS: dict[str, ContextField] = {each.name: each.metadata["declared"] for each in fields(Noise)}
LEVEL_FIELDS = tuple(name for name in FIELDS if FIELDS[name].is_level)

ContextLike = Noise | Mapping[str, Any]
Observed = bool | Sequence[str]  # see `observed_fields`


def checked_field(name: str, value: object) -> Any:
    """Check a value for the context field `name`, and return it as a plain Python value."""
    declared = FIELDS[name]
    if value is None and declared.default is None:
        return None
    if declared.kind is str:
        return checks.choice(name, value, declared.values)
    if declared.kind is int:
        return checks.integer(name, value, *declared.values)
    return checks.number(name, value, *declared.values)


def as_number(name: str, value: Any) -> Any:
    """Convert the checked value of a context field to the number that kernels read.

    A choice becomes its position among the choices, and None becomes 0.
    """
    return FIELDS[name].values.index(value) if FIELDS[name].kind is str else value or 0


def from_number(name: str, number: Any) -> Any:
    """Convert the number that kernels store for a context field back to the field's value."""
    if FIELDS[name].default is None and not number:
        return None
    return FIELDS[name].values[number] if FIELDS[name].kind is str else FIELDS[name].kind(number)


def observed_fields(name: str, value: object) -> tuple[str, ...]:
    """Check an argument that says which context fields an agent observes, and return their names.

    False gives none, True gives `mean` and `std`, and a list gives those that it names.
    """
    if not isinstance(value, list | tuple):
        return ("mean", "std") if checks.flag(name, value) else ()
    return tuple(dict.fromkeys(checks.choice(name, each, LEVEL_FIELDS) for each in value))


def as_changes(context: ContextLike | None) -> dict[str, Any]:
    """Return the fields that `context` sets, as a dict.

    A `Noise` sets all of them, a mapping those that it names, and None sets none.
    """
    if context is None:
        return {}
    if isinstance(context, Noise):
        return {name: getattr(context, name) for name in FIELDS}
    if not isinstance(context, Mapping):
        raise checks.GridnoiseError(
            f"A context is a Noise or a dict such as {{'mean': 0.3}}, not {checks.shown(context)}."
        )
    checks.known_keys("context field", context, FIELDS)
    return dict(context)


# A level holds the fields of the context that an experiment or a study varies.
Level = dict[str, Any]

# Every level has these two fields. It has another only if its file varies that.
CLEAN: Level = {"mean": 0.0, "std": 0.0}
COLUMNS = {name: f"noise_{name}" for name in LEVEL_FIELDS}


def completed(level: Mapping[str, Any], names: Iterable[str] = ()) -> Level:
    """Return a level with its fields in the standard order, and defaults for missing ones.

    The result always has `mean`, `std` and the fields in `names`.
    """
    wanted = {*CLEAN, *level, *names}
    return {name: level.get(name, FIELDS[name].default) for name in LEVEL_FIELDS if name in wanted}


def is_noisy(level: Mapping[str, Any]) -> bool:
    """Return whether a level of noise causes any jumps or slips."""
    jumps = (level.get("mean") or level.get("std")) and level.get("density", 1)
    return bool(jumps or level.get("slip"))


def level_name(level: Mapping[str, Any]) -> str:
    """Describe a level of noise in words, such as "mean 0.3, slip 0.1" or "clean"."""
    parts = [f"{name} {value:g}" for name, value in level.items() if value != FIELDS[name].default]
    return ", ".join(parts) or "clean"


def level_columns(levels: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Convert each level to a table row whose keys are column names such as `noise_mean`.

    A `branching` of None becomes infinity, so that it can be sorted and grouped.
    """
    return [
        {COLUMNS[name]: math.inf if value is None else value for name, value in level.items()}
        for level in levels
    ]


def columns_of(table: "pd.DataFrame") -> list[str]:
    """Return the names of a data frame's columns that hold the level of noise."""
    return [column for column in COLUMNS.values() if column in table]


def level_of(table: "pd.DataFrame") -> Level:
    """Return the level of noise in a data frame's first row."""
    cells = {name: table[each].iloc[0] for name, each in COLUMNS.items() if each in table}
    return {name: None if math.isinf(x) else FIELDS[name].kind(x) for name, x in cells.items()}


def by_level(table: "pd.DataFrame", sort: bool = False) -> list[tuple[Level, "pd.DataFrame"]]:
    """Group a data frame by its level of noise, and return each level with its rows."""
    return [(level_of(rows), rows) for _, rows in table.groupby(columns_of(table), sort=sort)]

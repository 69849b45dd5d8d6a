"""Protocols: what an agent trains in before it is tested at a level."""

from pathlib import Path
from typing import Any

from gridnoise_gym.core import checks
from gridnoise_gym.envs.selectors import ContextRanges, ContextSchedule, ContextSet, Selector
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.conditions import read_levels
from gridnoise_gym.experiments.env_entries import EnvEntry
from gridnoise_gym.layouts import portable_layout
from gridnoise_gym.learners.base import Curriculum
from gridnoise_gym.noise import (
    CLEAN,
    COLUMNS,
    FIELDS,
    LEVEL_FIELDS,
    Level,
    completed,
    observed_fields,
)

PAIR = ("generalization", "learnability")
BOUNDS = ("optimal", "clean_optimal")
BASELINES = ("random", *BOUNDS)
BUILT_IN = (*PAIR, *BASELINES)
# These keys each say how the context varies in training, and have these options of their own.
_WAYS = {"contexts": ("order",), "ranges": (), "schedule": ("unit",), "ramp": ("unit",)}
_AT_THE_TEST = "level"
# A protocol's `env` cannot have these: training and tests share them, or another key sets them.
_NOT_IN_ENV = ("id", "task", "name", "obs_type", "view_radius", "max_episode_steps", *FIELDS)
# A protocol's name heads a column of the printed tables, so it cannot be one of the other heads.
_COLUMNS = ("env", "agent", *COLUMNS.values(), "gap", "P(improvement)")


class Protocol:
    """One way to train an agent before its test, as an entry of a file's `protocols` gives it.

    The entry is a built-in name, or a table that says how the context varies in training.

    Attributes:
        entry: The protocol as the file has it.
        observe: The fields of the context that the agent sees.
        env: The task's arguments that differ in training.
        trains: Whether an agent trains under it. The baselines do not.
        is_solved: Whether its return comes from the solver, as for "optimal".
    """

    def __init__(self, entry: Any, folder: Path = Path()) -> None:
        self.entry = entry
        self.observe: tuple[str, ...] = ()
        self.env: dict[str, Any] = {}
        self.trains, self.is_solved = entry not in BASELINES, entry in BOUNDS
        if isinstance(entry, str):
            self.name = checks.choice("a protocol", entry, BUILT_IN)
            return
        common = ("name", "new_noise_seed", "observe_context", "env")
        entry = self.entry = config.table(entry, (*common, *_WAYS, "order", "unit"))
        if "env" in entry:
            with config.within("env"):
                self.env = entry["env"] = _read_arguments(entry["env"], folder)
            if entry.keys().isdisjoint(_WAYS):
                entry["contexts"] = [dict(CLEAN)]
        ways = [way for way in _WAYS if way in entry]
        if len(ways) != 1:
            raise checks.GridnoiseError(f"give exactly one of: {', '.join(_WAYS)}.")
        self._way = ways[0]
        config.table(entry, (*common, self._way, *_WAYS[self._way]))
        self.name = config.text("name", entry.get("name"))
        # A stored run may have called its own protocol "clean_optimal", so that name passes here.
        if self.name in (*PAIR, "random", "optimal", *_COLUMNS):
            raise checks.GridnoiseError(f"the name {self.name!r} is taken. Choose another.")
        self.observe = observed_fields("observe_context", entry.get("observe_context", False))
        self.selector(CLEAN)

    def check_name(self) -> None:
        """Raise if a user's own protocol has the name of a solved baseline, such as "optimal"."""
        if not isinstance(self.entry, str) and self.name in BOUNDS:
            raise checks.GridnoiseError(f"the name {self.name!r} is taken. Choose another.")

    def curriculum(self, env: EnvEntry, obs_type: str | None, level: Level) -> Curriculum:
        """Return the problem and the contexts in which an agent trains before a test at `level`.

        `obs_type` is the type of observation that the learner prefers.
        """
        problem = env.changed(self.env).preferring(obs_type)
        return Curriculum(problem, self.selector(level), self.observe)

    @property
    def depends_on_level(self) -> bool:
        """Whether the protocol needs a separate training for each noise level of the test."""
        return self.selector(CLEAN).contexts != self.selector({"mean": 1.0, "std": 0.0}).contexts

    def selector(self, level: Level) -> Selector:
        """Return the selector that picks the contexts of training, before a test at `level`."""
        if isinstance(self.entry, str):
            return ContextSet([level if self.name == "learnability" else CLEAN])
        given = self.entry[self._way]
        keys = ("new_noise_seed", *_WAYS[self._way])
        options = {key: self.entry[key] for key in keys if key in self.entry}

        def context(entry: object) -> Level:
            return level if entry == _AT_THE_TEST else CLEAN | config.table(entry, LEVEL_FIELDS)

        def stage(entry: object) -> tuple[int, Level]:
            fields = config.table(entry, ("start", "context"))
            return checks.integer("start", fields.get("start"), 0), context(fields.get("context"))

        if self._way == "schedule":
            stages = config.each("schedule", given, stage)
            config.distinct("stages", [f"start = {start}" for start, _ in stages])
            return ContextSchedule(dict(stages), **options)
        if self._way == "contexts":
            levels = [level] if given == _AT_THE_TEST else read_levels(given, "contexts")
            return ContextSet(levels, **options)
        with config.within(self._way):
            if self._way == "ranges":
                return ContextRanges(**CLEAN | config.table(given, LEVEL_FIELDS), **options)
            ramp = config.table(given, ("first", "last", "length", "stages"))
            first, last = context(ramp.pop("first", CLEAN)), context(ramp.pop("last", _AT_THE_TEST))
            first, last = _ramp_end(first, last), _ramp_end(last, first)
            return ContextSchedule.ramp(first, last, ramp.pop("length", None), **ramp, **options)


def _ramp_end(level: Level, other: Level) -> Level:
    """Return one end of a ramp of noise, completed with the fields that only the other end has.

    A missing `slip` becomes 0. A missing field that only shapes jumps keeps the other's value.
    """
    end = other | completed({}, other.keys() & {"slip"}) | level
    if end.get("branching") is None and other.get("branching") is None:
        end.pop("branching", None)
    return end


def _read_arguments(entry: object, folder: Path) -> dict[str, Any]:
    """Check the task's arguments that a protocol changes in training, and read in a layout."""
    arguments = config.table(entry)
    if wrong := [key for key in _NOT_IN_ENV if key in arguments]:
        raise checks.GridnoiseError(
            f"{wrong[0]} cannot stand here. Give arguments of the task, such as ghost or layout."
        )
    if isinstance(arguments.get("layout"), str):
        arguments["layout"] = portable_layout(arguments["layout"], folder)
    return arguments

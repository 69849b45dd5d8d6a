"""What the shared code needs to know about a task, beyond its compiled rules."""

import abc
import copy
import functools
import hashlib
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels import interface
from gridnoise_gym.kernels.cache import is_built_in
from gridnoise_gym.kernels.dispatch import implementations
from gridnoise_gym.kernels.guards import Guard, explaining
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.sampler import ActionRange
from gridnoise_gym.kernels.task_guard import guarded
from gridnoise_gym.noise import FIELDS, SUPPORTS, Noise
from gridnoise_gym.registry import TASKS
from gridnoise_gym.tasks.factored import FactoredSteps
from gridnoise_gym.tasks.tiles import Tiles

MAX_STATES = 2_000_000
CENTRED = "egocentric"
VIEW_RADIUS, MAX_VIEW_RADIUS = 4, 30  # the widest view shows all of any generated board


class Task(abc.ABC):
    """A task with its arguments fixed. It holds no episode in play, so envs can share it.

    Attributes:
        rules: The NamedTuple for whose type the task implements `kernels.interface`.
        state_size: The number of int64 values in a state.
        action_space: Discrete, or a Box of one value from -1 to 1.
        obs_types: Those on offer. A task that can be enumerated has `"index"` without naming it.
        supports: The supports on offer.
        unlisted_supports: Those that need no enumeration of the states.
        info_fields: For each key that the task adds to `info`, its field of the state and its type.
        n_poses: The number of poses.
        n_items: The number of values that the items can take; None if they cannot be counted.
        max_states: The most states that may be enumerated.
        board_shape: The rows and columns of cells that `picture` shows, if it shows a board.
        action_names: A word for each action. A review draws an arrow for those that are directions.
        situations: The fields of `describe` by which a review sorts the regret, each with its words
            in a sentence: "the distance to the door" for a number, "holding the key" for a flag.
        browser_screen: How people play it: a `study.screens.Screen` class, or its `"module:Class"`.
    """

    rules: Any
    state_size: int
    action_space: spaces.Space[Any]
    obs_types: tuple[str, ...] = ("vector",)
    supports: tuple[str, ...] = ("legal", "all")
    unlisted_supports: tuple[str, ...] = ("legal", "all")
    info_fields: Mapping[str, tuple[int, type]] = MappingProxyType({})
    n_poses: int
    n_items: int | None = None
    max_states: int = MAX_STATES
    board_shape: tuple[int, int] | None = None
    action_names: tuple[str, ...] = ()
    situations: Mapping[str, str] = MappingProxyType({})
    browser_screen: str | type | None = None
    layout_names: tuple[str, ...] = ()  # the names of layouts that are not read from files
    mark_cells: Any = None  # a kernel `(rules, states, codes)`: see `tasks.tiles`
    centred_highs: tuple[int, ...] = ()  # the largest value in each plane of `observe_centred`
    _left_to_subclass: tuple[str, ...] = ()  # parameters of `__init__` that no env takes
    index_decides_observations = False  # whether that holds in terminal states too
    _kernel_rules: tuple[Any, Any] | None = None  # `rules`, and the same as kernels take them

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        built = super().__new__(cls)
        vars(built)["_arguments"] = arguments, named
        return built

    @abc.abstractmethod
    def make_space(self, obs_type: str) -> spaces.Space[Any]:
        """Return the Gymnasium space of the observations of one of the task's `obs_types`."""

    @abc.abstractmethod
    def text(self, state: Array) -> str:
        """Return a state as text, for `render_mode="ansi"`."""

    @abc.abstractmethod
    def picture(self, state: Array) -> Array:
        """Draw a state for people to look at, and return its `(H, W, 3)` pixels."""

    def pixels(self, state: Array) -> Array:
        """Return the `"rgb"` observation of a state. By default it is the picture for people."""
        return self.picture(state)

    def frames(self, states: Array, out: Array) -> None:
        """Write the `"rgb"` observation of each of `states` into `out`."""
        if not self._has_tiles:
            for frame, state in zip(out, states, strict=True):
                frame[...] = self.pixels(state)
            return
        codes = np.zeros((len(states), self._tiles.n_cells), np.int64)
        self.mark_cells(self.rules, states, codes)
        self._tiles.compose(codes, out, lambda frame: self.pixels(states[frame]))

    @property
    def _has_tiles(self) -> bool:
        """Whether `mark_cells` tells all tiles apart. A user's subclass may draw in its own way."""
        return self.mark_cells is not None and is_built_in(type(self))

    def background(self) -> Array:
        """Return the `"rgb"` observation of an empty board, where `mark_cells` marks no cell."""
        raise NotImplementedError

    @functools.cached_property
    def _tiles(self) -> Tiles:
        return Tiles(self.background())

    def player_cell(self, state: Array) -> tuple[int, int] | None:
        """Return the player's row and column in a state. None means there are no heatmaps."""
        return None

    def describe(self, states: Array) -> dict[str, Array]:
        """Return the task's own fields by name, each with a value for each row of `states`.

        They become columns of `MDP.describe` and of a review. For a task with many boards, the game
        on one board is asked.
        """
        return {}

    def infos(self, states: Array) -> dict[str, Array]:
        """Return the keys that the task adds to `info`, each with a value for each of `states`."""
        return {
            key: states[:, field].astype(kind) for key, (field, kind) in self.info_fields.items()
        }

    def prepare(self, support: str) -> None:
        """Make the task's `rules` ready for jumps that land in the named set of targets, `support`.

        Raise if the task does not offer that set. The type of `rules` stays the same.
        """
        checks.choice("support", support, self.supports)

    def prepare_contexts(self, contexts: Array) -> None:
        """Make the task's `rules` ready for some noise settings, given as `CONTEXT` records.

        Raise if the task cannot be played with one of them.
        """
        for support in set(contexts["support"].tolist()):
            self.prepare(SUPPORTS[support])

    def has_factored_steps(self, noise: Noise, masked: bool) -> bool:
        """Return whether the task can be solved under `noise` without listing its transitions.

        It must have a step of its own over whole arrays of state values, and those arrays must not
        be too large. With `masked`, only legal actions are allowed.
        """
        return False

    def factored_steps(self, noise: Noise, masked: bool) -> FactoredSteps:
        """Return an object that applies the task's steps under `noise` to whole arrays of states.

        The solver then needs no list of transitions. With `masked`, only legal actions are allowed.
        """
        raise NotImplementedError

    @property
    def given_max_states(self) -> int | None:
        """The user's own limit on the number of states to enumerate, or None if none was given."""
        return vars(self).get("max_states")

    @property
    def kernel_rules(self) -> Any:
        """`rules` as kernels take them. A user's are inside a guard, which checks their answers."""
        known = self._kernel_rules
        if known is None or known[0] is not self.rules:
            n_states = self.n_items * self.n_poses if self.n_items else 0
            known = vars(self)["_kernel_rules"] = self.rules, guarded(self.rules, n_states)
        return known[1]

    @property
    def is_users(self) -> bool:
        """Whether the task's rules were written outside this package."""
        return isinstance(self.kernel_rules, Guard)

    def run(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """Call a kernel with this task's rules as its first argument, and return its result."""
        return explaining(kernel, self.kernel_rules)(self.kernel_rules, *arguments)

    @functools.cached_property
    def identity(self) -> bytes:
        """A hash of the task's rules, taken before they are prepared for any jumps.

        Tasks with the same hash can share their states.
        """
        digest = hashlib.sha256(f"{type(self.rules).__name__} {self.state_size}".encode())
        parts = [self.rules]
        for part in parts:
            if isinstance(part, tuple):
                parts += part
            else:
                is_array = isinstance(part, np.ndarray)
                digest.update(part.tobytes() if is_array else repr(part).encode())
        return digest.digest()

    @property
    def n_actions(self) -> int:
        """The number of discrete actions; 0 if the action is continuous."""
        return int(self.action_space.n) if isinstance(self.action_space, spaces.Discrete) else 0

    @property
    def choices(self) -> ActionRange:
        """What a slip draws from: the number of actions, or the bounds of a continuous one."""
        box: Any = self.action_space
        return self.n_actions or (max(box.low.item(), -1.0) + 0.0, min(box.high.item(), 1.0) + 0.0)

    @property
    def is_enumerable(self) -> bool:
        """Whether the states can be enumerated within `max_states`."""
        return self.n_items is not None and self.n_items * self.n_poses <= self.max_states

    def count_states(self, purpose: str) -> int:
        """Return the number of states, or raise an error if they cannot be enumerated.

        The error names `purpose` as the thing that needs the enumeration.
        """
        if self.n_items is None or not self.n_actions:
            problem = "this task's states cannot be enumerated"
        elif self.is_enumerable:
            for stub in (interface.encode, interface.decode):
                if type(self.rules) not in implementations[stub]:
                    raise checks.GridnoiseError(
                        f"{purpose} needs the task to implement {stub.__name__}."
                    )
            return self.n_items * self.n_poses
        else:
            problem = (
                f"this task has {_roughly(self.n_items * self.n_poses)} of them, "
                f"more than max_states={self.max_states:,}"
            )
        raise checks.TooLargeError(
            f"{purpose} needs an enumeration of all states, but {problem}. What still works: "
            f"playing with obs_type {' or '.join(map(repr, self.obs_types))} and support "
            f"{' or '.join(map(repr, self.unlisted_supports))}, in single and vector envs and with "
            "the agent objects. On generated boards, score_on_boards(..., exact=False) samples "
            "returns at any size."
        )

    def observation_space(self, obs_type: str, view_radius: int = VIEW_RADIUS) -> spaces.Space[Any]:
        """Check that the task offers a kind of observation, and return its space."""
        offered = [*self.obs_types, *(["index"] if self.n_items else [])]
        if checks.choice("obs_type", obs_type, offered) not in self.obs_types:
            return spaces.Discrete(self.count_states("obs_type='index'"))
        if obs_type == CENTRED and self.centred_highs:
            highs = np.array(self.centred_highs, np.uint8)[:, None, None]
            highs = np.tile(highs, (2 * view_radius + 1,) * 2)
            return spaces.Box(np.zeros_like(highs), highs, dtype=np.uint8)
        space = self.make_space(obs_type)
        if obs_type not in ("rgb", "index") and space.dtype not in (np.float32, np.uint8):
            raise checks.GridnoiseError(
                f"The task's {obs_type!r} space must be a Box of float32 for observe_vector, or of "
                f"uint8 for observe_grid; not {checks.shown(space)}."
            )
        return space

    def given_arguments(self) -> dict[str, Any]:
        """Return the arguments with which the task's class was called, by their names."""
        given, named = self._arguments
        names = list(inspect.signature(type(self).__init__).parameters)[1:]
        return dict(zip(names, given, strict=False)) | named

    def as_arguments(self) -> dict[str, Any]:
        """Return the env arguments, `task` among them, that would build this task again."""
        arguments = self.given_arguments()
        if make_task(type(self), arguments).identity != self.identity:
            raise checks.GridnoiseError(
                f"This {type(self).__name__} is not what its arguments give, so no spec can "
                "record it. Make all that differs an argument of the class."
            )
        return arguments | {"task": type(self)}

    def blank_state(self) -> Array:
        """Return an array of zeros that is large enough to hold one state."""
        return np.zeros(self.state_size, np.int64)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


TaskLike = str | type[Task] | Task


def _roughly(count: int) -> str:
    return f"{count:,}" if count < 10**12 else f"about 1e{round(math.log10(count))}"


def task_class(task: TaskLike) -> Any:
    """Return the class that a built-in name or a `"module:Class"` stands for, or a class itself."""
    if isinstance(task, type) and issubclass(task, Task):
        return task
    is_path = isinstance(task, str) and ":" in task
    return checks.imported(
        "task", str(task) if is_path else TASKS[checks.choice("task", task, TASKS)]
    )


def argument_names(factory: Any) -> list[str]:
    """Return the names of the arguments that a task's class takes.

    A class with `**` among its parameters is taken to hand those on to its base class.
    """
    parameters = inspect.signature(factory).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    hands_on = any(p.kind is p.VAR_KEYWORD for p in parameters)
    if hands_on and isinstance(factory, type) and issubclass(factory, Task) and factory is not Task:
        base = next(each for each in factory.__bases__ if issubclass(each, Task))
        names += [
            name for name in argument_names(base) if name not in (*names, *base._left_to_subclass)
        ]
    return names


def make_task(
    task: TaskLike,
    arguments: Mapping[str, Any],
    max_states: int | None = None,
    other_arguments: Iterable[str] = (),
) -> Task:
    """Build a task from a built-in name, a class or a `"module:Class"`, or pass one through.

    `other_arguments` are those that the caller takes itself, for suggesting a misspelt one.
    """
    if isinstance(task, Task):
        checks.known_arguments(arguments, list(other_arguments))
        built = task
        if task._kernel_rules and task.is_users and not task.kernel_rules.is_current():
            built = copy.copy(task)  # envs that were made before the edit keep their rules
            del vars(built)["_kernel_rules"]
    else:
        factory = task_class(task)
        own = argument_names(factory)
        if clashing := sorted(set(own) & {*FIELDS, "view_radius", "workers"}):
            raise checks.GridnoiseError(
                f"Every env takes the argument {clashing[0]}, so a task cannot have one of that "
                f"name. Rename it in {factory.__name__}."
            )
        checks.known_arguments(arguments, [*other_arguments, *own])
        built = factory(**arguments)
    _check_attributes(built)
    if max_states is not None:
        built.max_states = checks.integer("max_states", max_states, 1, 2**31 - 1)
    built.identity  # noqa: B018  (taken before any support is prepared)
    return built


def _check_attributes(task: Task) -> None:
    """Raise if a task's attributes, such as its rules, state size or action space, are invalid.

    Compiled kernels would misread such a task.
    """
    name, rules = type(task).__name__, getattr(task, "rules", None)
    if type(rules) not in implementations[interface.start]:
        raise checks.GridnoiseError(
            f"{name}.rules must be a NamedTuple whose class implements start, not "
            f"{checks.shown(rules)}. If the class was defined again, run its functions again too."
        )
    size = checks.integer(f"{name}.state_size", getattr(task, "state_size", None), 1)
    for key, (field, _) in task.info_fields.items():
        checks.integer(f"{name}.info_fields[{key!r}][0]", field, -size, size - 1)
    actions = getattr(task, "action_space", None)
    is_discrete = isinstance(actions, spaces.Discrete) and actions.start == 0
    if not (is_discrete or (isinstance(actions, spaces.Box) and math.prod(actions.shape) == 1)):
        raise checks.GridnoiseError(
            f"{name}.action_space must be Discrete from 0, or a Box of one value from -1 to 1; "
            f"not {checks.shown(actions)}."
        )
    if task.n_items is not None:
        for count in ("n_items", "n_poses"):
            value = getattr(task, count, None)
            if not isinstance(value, int | np.integer) or value < 1:
                checks.integer(f"{name}.{count}", value, 1)

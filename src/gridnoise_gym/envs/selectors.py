"""Rules for varying the context during training.

Wherever these take a context, it is a whole `Noise` or a dict of changes to the env's own.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.envs import contexts as records
from gridnoise_gym.kernels import selection, weights
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import (
    FIELDS,
    LEVEL_FIELDS,
    ContextLike,
    Noise,
    as_changes,
    checked_field,
)
from gridnoise_gym.tasks import Task

_ORDERS = {
    "round_robin": selection.ROUND_ROBIN,
    "random": selection.RANDOM,
    "fixed": selection.FIXED,
}
_UNITS = {"episodes": selection.BY_EPISODE, "steps": selection.BY_STEP}


class Selector:
    """The base class of the rules that choose the context during training.

    Attributes:
        contexts: The changes that each `info["context_id"]` stands for.
        record: Its class and its arguments as plain data, for an env's spec.
    """

    record: dict[str, Any]

    def __init__(
        self,
        mode: int,
        contexts: Sequence[ContextLike],
        new_noise_seed: bool,
        starts: Sequence[int] = (),
        ranges: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        self.contexts = tuple(as_changes(context) for context in contexts)
        self._highs = {name: high for name, (_, high) in (ranges or {}).items()}
        # A draw for a whole number is rounded down, so its range is one wider.
        widths = {
            name: high - low + (1 if FIELDS[name].kind is int else 0)
            for name, (low, high) in (ranges or {}).items()
        }
        self.selection = selection.Selection(
            mode,
            weights.pack([Noise(**changes) for changes in self.contexts]),
            np.array([[name in changes for name in FIELDS] for changes in self.contexts]),
            np.array([*starts, selection.NEVER], np.int64),
            np.array([widths.get(name, 0) for name in LEVEL_FIELDS], float),
            checks.flag("new_noise_seed", new_noise_seed),
        )

    def _record(self, kind: type, **arguments: Any) -> None:
        new_noise_seed = self.selection.new_noise_seed
        self.record = {"class": kind.__name__, **arguments, "new_noise_seed": new_noise_seed}

    @property
    def extremes(self) -> list[dict[str, Any]]:
        """The changes to the noise settings that bound everything that this selector can choose."""
        highest = [changes | self._highs for changes in self.contexts] if self._highs else []
        return [*self.contexts, *highest]

    def prepare(self, task: Task, bases: Array) -> None:
        """Check each context that this selector can make from `bases`, and prepare the task for it.

        `bases` are the envs' own contexts, as `CONTEXT` records.
        """
        for changes in self.contexts:
            task.prepare_contexts(records.changed(bases, changes | self._highs))


class ContextSet(Selector):
    """A selector that picks one of a list of contexts at each reset.

    Args:
        contexts: A list of contexts; by default the env's own alone.
        order: `"round_robin"`, `"random"`, or `"fixed"`, which keeps to the first.
        new_noise_seed: Whether each episode gets a new `noise_seed`.
    """

    def __init__(
        self,
        contexts: Sequence[ContextLike] = ({},),
        order: str = "round_robin",
        *,
        new_noise_seed: bool = False,
    ) -> None:
        if not isinstance(contexts, list | tuple) or not contexts:
            raise checks.GridnoiseError(
                f"contexts must be a list of at least one, not {checks.shown(contexts)}."
            )
        super().__init__(_ORDERS[checks.choice("order", order, _ORDERS)], contexts, new_noise_seed)
        self._record(ContextSet, contexts=list(self.contexts), order=order)


class ContextRanges(Selector):
    """A selector that draws the level uniformly from ranges at each reset (domain randomisation).

    Args:
        mean: `(low, high)`, or one number; by default the env's own.
        std: The range of `std`, in the same form.
        new_noise_seed: Whether each episode gets a new `noise_seed`.
        **others: Ranges of `slip`, `density` and `branching`. The last includes both ends.
    """

    def __init__(
        self, mean: Any = None, std: Any = None, *, new_noise_seed: bool = False, **others: Any
    ) -> None:
        checks.known_keys("level field", others, LEVEL_FIELDS)
        ranges = {}
        for name, given in ({"mean": mean, "std": std} | others).items():
            if given is not None:
                ends = given if isinstance(given, list | tuple) else (given, given)
                ends = ranges[name] = [checked_field(name, end) for end in ends]
                if len(ends) != 2 or None in ends or ends[0] > ends[1]:
                    raise checks.GridnoiseError(
                        f"{name} must be (low, high), not {checks.shown(given)}."
                    )
        lows = {name: low for name, (low, _) in ranges.items()}
        super().__init__(selection.FIXED, [lows], new_noise_seed, ranges=ranges)
        self._record(ContextRanges, **ranges)


class ContextSchedule(Selector):
    """A selector with a context for each stage of training, for a switch or a curriculum.

    Args:
        stages: For each episode or step at which a stage begins, its context. The first is at 0.
        unit: `"episodes"` or `"steps"`, counted in each env from its last seeded reset.
        new_noise_seed: Whether each episode gets a new `noise_seed`.
    """

    def __init__(
        self,
        stages: Mapping[int, ContextLike],
        unit: str = "episodes",
        *,
        new_noise_seed: bool = False,
    ) -> None:
        if not isinstance(stages, Mapping) or 0 not in stages:
            raise checks.GridnoiseError(
                "stages must map where each begins to its context, from 0 on, "
                "as in {0: {'std': 0.5}, 500: {'std': 0}}."
            )
        starts = sorted(checks.integer("A stage's start", start, 0, 2**62) for start in stages)
        mode = _UNITS[checks.choice("unit", unit, _UNITS)]
        super().__init__(mode, [stages[start] for start in starts], new_noise_seed, starts)
        pairs = [list(pair) for pair in zip(starts, self.contexts, strict=True)]
        self._record(ContextSchedule, stages=pairs, unit=unit)  # JSON has no numbers as keys

    @classmethod
    def ramp(
        cls,
        first: Mapping[str, float],
        last: Mapping[str, float],
        length: int,
        stages: int = 100,
        **options: Any,
    ) -> "ContextSchedule":
        """Make a schedule that moves linearly from the level `first` to the level `last`.

        It reaches `last` after `length` episodes or steps, and stays there. It moves in `stages`
        equal parts, or at every episode or step if `length` is less.
        """
        first = checks.mapping("first", first, "{'std': 0}")
        last = checks.mapping("last", last, "{'std': 0.5}")
        checks.known_keys("level field", itertools.chain(first, last), LEVEL_FIELDS)
        if first.keys() != last.keys():
            raise checks.GridnoiseError("first and last must name the same fields.")
        length = checks.integer("length", length, 1)
        parts = min(checks.integer("stages", stages, 1, 10**4), length)
        ends = {name: [checked_field(name, end[name]) for end in (first, last)] for name in first}
        if None in ends.get("branching", ()):
            raise checks.GridnoiseError("A ramp of branching needs a number at both ends.")
        levels = {name: np.linspace(low, high, parts + 1) for name, (low, high) in ends.items()}
        if "branching" in levels:
            levels["branching"] = levels["branching"].round().astype(int)
        steps = {
            length * part // parts: {name: values[part].item() for name, values in levels.items()}
            for part in range(parts + 1)
        }
        return cls(steps, **options)


def selector_from(record: Mapping[str, Any]) -> Selector:
    """Rebuild a selector from its `record`, the plain data that an env's spec stores."""
    classes = {kind.__name__: kind for kind in (ContextSet, ContextRanges, ContextSchedule)}
    arguments = dict(record)
    kind = classes[checks.choice("class", arguments.pop("class"), classes)]
    if "stages" in arguments:
        arguments["stages"] = dict(arguments["stages"])
    return kind(**arguments)

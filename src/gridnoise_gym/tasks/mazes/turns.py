"""A maze game's rule: what it is told about a turn, and the table of all its answers.

The rule is plain Python. It is asked once about every case, so that compiled code only looks up.
A case is a *situation* and an *event*:

- The situation is `values << n_kinds | left`. Here `values` numbers the counters' values, with the
  last counter as the lowest digit, and `left` has a bit for each kind of which a thing is left.
- The event is 0 on bare floor. On a thing it is `1 + 2 * kind`, or one more if that thing is the
  last of its kind.
"""

import itertools
import math
import numbers
from collections.abc import Callable, Sequence

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.interface import LOST, PLAYING, WON
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.tasks.mazes.things import Counter

MAX_CASES = 2**18  # Asking about this many takes a few seconds.
# The fields leave no padding, since the table's bytes are hashed.
OUTCOME = np.dtype(
    [("reward", np.float64), ("situation", np.int32), ("status", np.int16), ("takes", np.int16)],
    align=True,
)


class Turn:
    """What a game's `play` is told after the player has moved, and where it writes what follows.

    Attributes:
        counters: The value of each counter, by its name. Change them in place.
        reward: What the step pays. It starts at 0.
    """

    __slots__ = "_is_last", "_left", "_status", "_takes", "_thing", "counters", "reward"

    def __init__(
        self, thing: str | None, is_last: bool, left: dict[str, bool], counters: dict[str, int]
    ) -> None:
        self._thing, self._is_last, self._left = thing, is_last, left
        self._takes, self._status = False, PLAYING
        self.counters, self.reward = counters, 0.0

    @property
    def thing(self) -> str | None:
        """The name of the thing on the player's cell, or None on bare floor."""
        return self._thing

    def any_left(self, name: str) -> bool:
        """Return whether any thing with this name is on the board, allowing for `take`."""
        return self._left[checks.choice("The thing in any_left", name, self._left)]

    def take(self) -> None:
        """Take the thing on the player's cell off the board."""
        if self._thing is None:
            raise checks.GridnoiseError("play called take on bare floor. Test turn.thing first.")
        self._takes, self._left[self._thing] = True, not self._is_last

    def win(self) -> None:
        """End the episode as a success."""
        self._status = WON

    def lose(self) -> None:
        """End the episode without success. Of `win` and `lose`, the last call counts."""
        self._status = LOST


def all_values(counters: Sequence[Counter]) -> Array:
    """List every combination of the counters' values, by `[number, counter]`."""
    ranges = (range(counter.most + 1) for counter in counters)
    return np.array(list(itertools.product(*ranges)), np.uint8)


def number_of(counters: Sequence[Counter], values: Sequence[int]) -> int:
    """Return the row of `all_values` that has these values, each clipped to its range."""
    number = 0
    for counter, value in zip(counters, values, strict=True):
        number = number * (counter.most + 1) + min(max(value, 0), counter.most)
    return number


def tabulate(
    play: Callable[[Turn], object], names: Sequence[str], counters: Sequence[Counter]
) -> Array:
    """Ask a rule about every case, and return its `OUTCOME` records by `[situation, event]`.

    `names` are those of the game's kinds of thing. Raise if an answer is malformed, or changes
    when the rule is asked again.
    """
    n_situations = math.prod(counter.most + 1 for counter in counters) << len(names)
    shape = n_situations, 1 + 2 * len(names)
    if math.prod(shape) > MAX_CASES:
        raise checks.TooLargeError(
            f"This game's things and counters give play {math.prod(shape):,} cases, and "
            f"{MAX_CASES:,} is the limit. Use fewer kinds of thing, or counters with fewer values."
        )
    rows = all_values(counters).tolist()
    cases = list(itertools.product(rows, range(1 << len(names)), range(shape[1])))
    answers = [_ask(play, names, counters, *case) for case in cases]
    if answers[::-1] != [_ask(play, names, counters, *case) for case in reversed(cases)]:
        raise checks.GridnoiseError(
            "play gave two answers to the same turn. It cannot use chance or remember anything: "
            "keep what must last in a Counter, and leave chance to the env's noise."
        )
    return np.array(answers, OUTCOME).reshape(shape)


def kinds_taken(outcomes: Array) -> Array:
    """Return by `[kind]` whether a rule's table ever takes a thing of that kind off the board."""
    return np.asarray(outcomes["takes"][:, 1:].any(axis=0).reshape(-1, 2).any(axis=1))


def deadly_kinds(outcomes: Array) -> Array:
    """Return by `[kind]` whether a rule's table loses whenever the player meets such a thing."""
    return np.asarray((outcomes["status"][:, 1:] == LOST).all(axis=0).reshape(-1, 2).all(axis=1))


def _ask(
    play: Callable[[Turn], object],
    names: Sequence[str],
    counters: Sequence[Counter],
    values: list[int],
    left: int,
    event: int,
) -> tuple[float, int, int, bool]:
    """Ask a rule about one case, and return the checked fields of its `OUTCOME`."""
    kind, is_last = divmod(event - 1, 2)
    if event and not left >> kind & 1:
        return 0.0, 0, LOST, False  # Nobody can meet a thing of which none is left.
    before = {counter.name: value for counter, value in zip(counters, values, strict=True)}
    is_left = {name: bool(left >> k & 1) for k, name in enumerate(names)}
    turn = Turn(names[kind] if event else None, bool(is_last), is_left, before.copy())
    if play(turn) is not None:
        raise checks.GridnoiseError("play must return nothing. Set turn.reward for the reward.")
    if not (isinstance(turn.reward, numbers.Real) and math.isfinite(turn.reward)):
        raise checks.GridnoiseError(
            f"play must set a finite reward, not {checks.shown(turn.reward)}."
        )
    after = [turn.counters.get(name) for name in before]
    if len(turn.counters) != len(before) or not all(isinstance(v, numbers.Integral) for v in after):
        raise checks.GridnoiseError(
            f"play must leave a whole number in each of the counters {list(before)}, and add none; "
            f"not {checks.shown(turn.counters)}."
        )
    left = sum(is_left[name] << k for k, name in enumerate(names))
    situation = number_of(counters, [turn.counters[name] for name in before]) << len(names) | left
    return float(turn.reward), situation, turn._status, turn._takes

"""An episodic memory after Nuxoll and Laird. It knows nothing of any task."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.dice import seeded_streams
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.seeding import seed_or_random
from gridnoise_gym.suites.eaters import retrieval
from gridnoise_gym.suites.eaters.retrieval import EPISODES, NOT_FOUND, POOL_PER_ENTRY, RUN, Memories

DECAY, CUT_OFF = 0.8, -1.6
Features = Mapping[Hashable, Hashable] | Iterable[Hashable]


class EpisodicMemory:
    """Stores episodes, finds the best partial match for a cue, and steps on to the next episode.

    An episode or a cue is a collection of hashable features. A dict counts as its items.

    Args:
        seed: Seeds the breaking of ties.

    Attributes:
        store: The memory's arrays, for compiled agents. `make_room` may replace them.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._streams = seeded_streams([seed_or_random(seed)])
        self._numbers: dict[Hashable, int] = {}
        self._names: list[Hashable] = []
        kinds = "i8", "i8", "i8", "f8", "i8", retrieval.LIST, "u4", "f4"
        self.store = Memories(*(np.zeros(4, kind) for kind in kinds))

    def __len__(self) -> int:
        return int(self.store.counters[EPISODES])

    def __getitem__(self, episode: int) -> tuple[Hashable, ...]:
        """Return a stored episode's features.

        If a dict was stored, `dict()` of them restores it.
        """
        episode = self._checked(episode)
        first, last = self.store.firsts[episode : episode + 2]
        return tuple(self._names[number] for number in self.store.features[first:last])

    def __iter__(self) -> Iterator[tuple[Hashable, ...]]:
        return (self[episode] for episode in range(len(self)))

    def encode(
        self, features: Features, weights: Sequence[float] | Mapping[Any, float] | None = None
    ) -> int:
        """Store an episode in the memory, and return its number.

        `weights` has one weight for each feature, such as `activation` gives. They are in the
        features' order or, if `features` is a dict, by name. By default each is 1.
        """
        given = _listed(features)
        if isinstance(features, set | frozenset) and weights is not None:
            raise checks.GridnoiseError("A set has no order for its weights. Use a list or a dict.")
        if isinstance(weights, Mapping) and isinstance(features, Mapping):
            weights = [weights.get(name, np.nan) for name in features]
        try:
            stored = np.ones(len(given)) if weights is None else np.array(weights, float)
        except (TypeError, ValueError):
            stored = np.array(np.nan)
        if stored.shape != (len(given),) or not ((stored >= 0) & (stored <= 1e30)).all():
            raise checks.GridnoiseError(
                f"weights must be from 0 to 1e30, one for each of the {len(given)} features."
            )
        if len(set(given)) < len(given):
            raise checks.GridnoiseError("An episode cannot hold a feature twice.")
        numbers = self.numbers(given)
        self.make_room(1, len(given))
        return retrieval.encode(self.store, numbers, stored)

    def retrieve(self, cue: Features, weighted: bool = False) -> int | None:
        """Return the number of the stored episode that matches a cue best, or None if none matches.

        A match counts the shared features or, if `weighted`, sums their stored weights. Ties are
        broken at random.
        """
        known = [n for n in map(self._numbers.get, dict.fromkeys(_listed(cue))) if n is not None]
        found = retrieval.retrieve(
            self.store, np.array(known, np.int64), bool(weighted), self._streams
        )
        return None if found == NOT_FOUND else found

    def next(self, episode: int) -> int | None:
        """Return the number of the episode that was stored directly after this one.

        Return None if there is none yet, or if a reset came between them.
        """
        found = retrieval.next_episode(self.store, self._checked(episode))
        return None if found == NOT_FOUND else found

    def reset(self) -> None:
        """Mark a break in time, such as a new board. Nothing is forgotten."""
        self.store.counters[RUN] += 1

    def numbers(self, features: Iterable[Hashable]) -> Array:
        """Return the number by which compiled code knows each feature.

        New features get new numbers.
        """
        numbers = []
        for feature in features:
            numbers.append(self._numbers.setdefault(feature, len(self._names)))
            if numbers[-1] == len(self._names):
                self._names.append(feature)
        self._grow(lists=len(self._names))
        return np.array(numbers, np.int64)

    def make_room(self, n_episodes: int, n_features: int) -> None:
        """Enlarge the memory's arrays to hold `n_episodes` more, of at most `n_features` each."""
        total = len(self) + n_episodes
        entries = self.store.firsts[len(self)] + n_episodes * n_features
        pool = POOL_PER_ENTRY * entries
        self._grow(
            firsts=total + 1,
            runs=total,
            scores=total,
            features=entries,
            pool_episodes=pool,
            pool_weights=pool,
        )

    def _grow(self, **lengths: int) -> None:
        for name, length in lengths.items():
            old = getattr(self.store, name)
            if len(old) < length:
                new = np.zeros(max(length, 2 * len(old)), old.dtype)
                new[: len(old)] = old
                self.store = self.store._replace(**{name: new})

    def _checked(self, episode: int) -> int:
        return checks.integer("episode", episode, 0, len(self) - 1)


def activation(
    references: Sequence[float], now: float, decay: float = DECAY, cut_off: float = CUT_OFF
) -> float:
    """Return the weight of a feature, given the times at which it was referenced.

    The weight is `max(0, A - cut_off)`, where `A = ln sum (now - t + 1) ** -decay` over the last
    ten references.
    """
    now = checks.number("now", now, -1e18, 1e18)
    if not np.iterable(references):
        raise checks.GridnoiseError(
            f"references must be a list of times, not {checks.shown(references)}."
        )
    times = sorted(checks.number("A reference", time, -1e18, now) for time in references)
    return retrieval.activation_weight(now - np.array(times), *checked_decay(decay, cut_off))


def checked_decay(decay: float, cut_off: float) -> tuple[float, float]:
    """Check that the `decay` and the `cut_off` of activation are in range, and return them."""
    return checks.number("decay", decay, 0, 10), checks.number("cut_off", cut_off, -100, 100)


def _listed(features: Features) -> list[Hashable]:
    try:
        listed: list[Any] = list(features.items() if isinstance(features, Mapping) else features)
        hash(tuple(listed))
    except TypeError:
        raise checks.GridnoiseError(
            f"Features must be a dict or a list of hashable values, not {checks.shown(features)}."
        ) from None
    return listed

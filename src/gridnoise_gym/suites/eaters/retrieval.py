"""The compiled part of the episodic memory, which stores episodes and matches cues.

Features are whole numbers. Each has a list of the episodes that hold it, and a retrieval reads only
the lists of its cue's features. All lists share one pool. When a list is full, it moves to the end
of the pool and gets twice the room.
"""

from typing import NamedTuple

import numpy as np

from gridnoise_gym.kernels.dice import below
from gridnoise_gym.kernels.jit import Array, Record, inline, short_kernel

NOT_FOUND = -1
# The counters of a store.
EPISODES, POOL_USED, RUN = range(3)
POOL_PER_ENTRY = 4  # doubling leaves each list at most four times its length in the pool

LIST = np.dtype([("first", np.int64), ("count", np.int64), ("room", np.int64)])


class Memories(NamedTuple):
    """The arrays of an episodic memory. The caller must make room before it stores an episode."""

    counters: Array
    # By episode.
    firsts: Array  # its features are `features[firsts[e] : firsts[e + 1]]`
    runs: Array  # the number of resets before it
    scores: Array  # scratch space; all zeros between retrievals
    features: Array
    lists: Array  # by feature: `LIST` records
    pool_episodes: Array
    pool_weights: Array  # float32, so that their sums in float64 do not depend on the order


@inline
def store_episode(store: Memories, features: Array, weights: Array) -> int:
    """Store an episode of distinct features, and return its number."""
    episode = store.counters[EPISODES]
    first = store.firsts[episode]
    for k in range(len(features)):
        store.features[first + k] = features[k]
        entries = store.lists[features[k]]
        if entries.count == entries.room:
            _move_list(store, entries)
        store.pool_episodes[entries.first + entries.count] = episode
        store.pool_weights[entries.first + entries.count] = weights[k]
        entries.count += 1
    store.firsts[episode + 1], store.runs[episode] = first + len(features), store.counters[RUN]
    store.counters[EPISODES] += 1
    return int(episode)


@inline
def _move_list(store: Memories, entries: Record) -> None:
    """Move a feature's full list of episodes to the end of the pool, and double its room."""
    first = store.counters[POOL_USED]
    for k in range(entries.count):
        store.pool_episodes[first + k] = store.pool_episodes[entries.first + k]
        store.pool_weights[first + k] = store.pool_weights[entries.first + k]
    entries.first, entries.room = first, max(2 * entries.room, 1)
    store.counters[POOL_USED] += entries.room


@inline
def best_match(store: Memories, cue: Array, weighted: bool, stream: Record) -> int:
    """Return the stored episode that shares the most features with a cue, or `NOT_FOUND`.

    If `weighted`, each feature counts by its stored weight. Ties are broken at random.
    """
    scores, n_episodes = store.scores, store.counters[EPISODES]
    for k in range(len(cue)):
        entries = store.lists[cue[k]]
        for entry in range(np.uint64(entries.first), np.uint64(entries.first + entries.count)):
            scores[store.pool_episodes[entry]] += (
                float(store.pool_weights[entry]) if weighted else 1.0
            )
    best, ties = 0.0, 0
    for episode in range(n_episodes):
        if scores[episode] >= best:
            ties = ties + 1 if scores[episode] == best else 1
            best = scores[episode]
    found, rank = NOT_FOUND, below(stream, ties) if best > 0 else -1
    for episode in range(n_episodes):
        if scores[episode] == best:
            found, rank = episode if rank == 0 else found, rank - 1
        scores[episode] = 0.0
    return found


@inline
def next_episode(store: Memories, episode: int) -> int:
    """Return the episode stored directly after this one, or `NOT_FOUND` at a reset or the end."""
    follows = (
        episode + 1 < store.counters[EPISODES] and store.runs[episode + 1] == store.runs[episode]
    )
    return episode + 1 if follows else NOT_FOUND


@inline
def activation_weight(ages: Array, decay: float, cut_off: float) -> float:
    """Compute a feature's weight from the ages of its last ten references.

    The weight is `max(0, A - cut_off)`, where `A = ln sum (age + 1) ** -decay`.
    """
    total = 0.0
    for k in range(max(len(ages) - 10, 0), len(ages)):
        total += (ages[k] + 1.0) ** -decay
    return max(0.0, float(np.log(total)) - cut_off) if total else 0.0


encode = short_kernel(store_episode)


@short_kernel
def retrieve(store: Memories, cue: Array, weighted: bool, streams: Array) -> int:
    """Return the stored episode that shares the most features with a cue, or `NOT_FOUND`.

    If `weighted`, each feature counts by its stored weight. Ties are broken at random. This is the
    entry point for calls from Python.
    """
    return best_match(store, cue, weighted, streams[0])

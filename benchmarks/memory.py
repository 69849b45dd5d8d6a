"""Retrieval from the episodic memory, beside a plain NumPy scan of all episodes."""

from collections.abc import Iterator

import gymnasium as gym
import numpy as np

from benchmarks.measure import Row, race
from gridnoise_gym import Eater, EpisodicMemory


def _race(episodes: list[dict], cues: list[dict]) -> Row:
    table = np.array([list(episode.values()) for episode in episodes], np.int16)
    cue_rows = np.array([list(cue.values()) for cue in cues], np.int16)
    weights = np.random.default_rng(0).random(table.shape)
    memory = EpisodicMemory(seed=0)
    for episode, row in zip(episodes, weights, strict=True):
        memory.encode(episode, row)

    def ours() -> int:
        return len([memory.retrieve(cue, weighted=True) for cue in cues])

    def scan() -> list[int]:
        return [np.einsum("ef,ef->e", table == cue, weights).argmax() for cue in cue_rows]

    assert [memory.retrieve(cue, weighted=True) for cue in cues] == scan()
    return race(
        f"Retrieval among {len(episodes):,} episodes", ours, "NumPy scan", lambda: len(scan()), 1
    )


def rows() -> Iterator[Row]:
    """Time the episodic memory on the episodes of real games, with 32 features each."""
    episodes: list[dict] = []
    for seed in range(160):
        eater = Eater(gym.make("EatersNoisy-v0"), seed=seed)
        for _ in range(5):
            eater.play()
        episodes += map(dict, eater.memory)
    for size in (1000, 10_000, 100_000):
        yield _race(episodes[:size], episodes[-2_000_000 // size :])

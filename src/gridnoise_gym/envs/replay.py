"""A vector wrapper that replays boards by priority, after Jiang et al. (2021)."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from gridnoise_gym.core import checks
from gridnoise_gym.envs.optima import solve_boards
from gridnoise_gym.envs.oracle import VectorOracle
from gridnoise_gym.envs.priorities import (
    BY_GAPS,
    PRIORITIES,
    add_episodes,
    costs_of_step,
    new_records,
)
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.vector import NoisyVectorEnv
from gridnoise_gym.envs.wrappers import AnyVectorWrapper, has_wrapper, own_copy
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.unwrap import peel_vector
from gridnoise_gym.tasks.boards import with_boards

_FIRST_EPISODES = 2  # After one episode, "best_return" and "learnability" are 0 on every board.
_UPDATE_EPISODES = 256


class BoardReplay(AnyVectorWrapper):
    """Draws the boards of a vector env from a pool, by rank of priority and by staleness.

    It learns from finished episodes alone, and sets new weights after every 256 of them. A reset
    with a seed starts it anew.

    Args:
        envs: A native vector env with generated boards. The pool comes from the boards that
            it draws from now. The wrapper calls its `set_boards`.
        priority: `"regret"`: the exact optimum minus the recent mean return. `"oracle_gaps"`: the
            recent mean of an episode's gaps, from a `VectorOracle`, which is added if `envs` has
            none. `"best_return"`: the best return seen, minus the mean return. `"learnability"`:
            `p (1 - p)` for the recent rate of wins. `"uniform"`: equal weights.
        capacity: The most boards in the pool.
        renewal: If the env has more boards than that: the new boards for each finished episode.
            They replace those of the lowest priority.
        temperature: The board of rank `r` has the weight `r ** (-1 / temperature)`.
        staleness: The share of draws that go by the episodes since a board was last played.
        memory: About how many of a board's episodes are recent.
    """

    keeps_mdp = keeps_problem = True

    def __init__(
        self,
        envs: VectorEnv[Any, Any, Any],
        priority: str = "regret",
        *,
        capacity: int = 1000,
        renewal: float = 0.01,
        temperature: float = 1.0,
        staleness: float = 0.3,
        memory: int = 10,
    ) -> None:
        self.priority = checks.choice("priority", priority, PRIORITIES)
        self.capacity = checks.integer("capacity", capacity, 1, 10**7)
        self.renewal = checks.number("renewal", renewal, 0, 1)
        self.temperature = checks.number("temperature", temperature, 0.01, 1000)
        self.staleness = checks.number("staleness", staleness, 0, 1)
        self.memory = checks.integer("memory", memory, 1)
        self._native: NoisyVectorEnv = peel_vector(envs, "BoardReplay")
        if has_wrapper(envs, BoardReplay):
            raise checks.GridnoiseError(
                "This env has a BoardReplay already, and can have only one."
            )
        own = with_boards(self._native.task, "BoardReplay").boards
        self._boards = own if isinstance(own, range) else np.unique(own)
        if priority == "regret":
            first = Problem.ignoring_view(envs, "BoardReplay").on_boards(own[:1])[0]
            first.replace(user="Regret").check_solvable()
        if priority == BY_GAPS and not has_wrapper(envs, VectorOracle):
            envs = VectorOracle(envs)
        super().__init__(envs)
        self._returns, self._costs = np.zeros(envs.num_envs), np.zeros(envs.num_envs)
        self._records, self._weights = new_records(np.empty(0)), np.empty(0)

    @property
    def boards(self) -> Array:
        """The numbers of the boards in the pool, in rising order; none before the first reset."""
        return self._records["board"].copy()

    @property
    def priorities(self) -> Array:
        """The replay priority of each board in the pool; infinite before its second episode."""
        records = self._records
        if self.priority == "regret":
            self._solve()
        is_new = (records["episodes"] < _FIRST_EPISODES) & (self.priority != "uniform")
        return np.where(is_new, np.inf, PRIORITIES[self.priority](records))

    @property
    def weights(self) -> Array:
        """The probability that a reset draws each board in the replay pool."""
        return self._weights.copy()

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset the envs, and start their episodes on boards drawn from the replay pool."""
        native = self._native
        which = native.marked_by(options)
        seeds = native.seeds_by_env(seed, which)
        if not len(self._records) or (seeds and which.all()):
            self._begin(np.random.default_rng([*seeds.values()] or None))
        result = self.env.reset(seed=seed, options=own_copy(options))
        self._returns[which] = self._costs[which] = 0
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Take a step in every env, and note the episodes that end."""
        result = _, rewards, terminated, truncated, info = self.env.step(actions)
        self._returns += rewards
        if self.priority == BY_GAPS:
            self._costs += costs_of_step(info, truncated)
        if (ended := terminated | truncated).any():
            last = info.get("final_info", info)
            outcomes = self._returns, last["is_success"], self._costs
            self._note(last["board"][ended], *(each[ended] for each in outcomes))
            self._returns[ended] = self._costs[ended] = 0
        return result

    def _begin(self, generator: np.random.Generator) -> None:
        self._generator, self._waiting, self._due = generator, 0, 0.0
        self._context = self._native.shared_context
        self._records = new_records(np.sort(self._draw(min(self.capacity, len(self._boards)))))
        self._set_weights()

    def _draw(self, count: int) -> Array:
        """Draw `count` different boards at random from those that the env was given."""
        places = self._generator.choice(len(self._boards), count, replace=False)
        return np.array([self._boards[place] for place in places.tolist()], np.int64)

    def _note(self, boards: Array, returns: Array, wins: Array, costs: Array) -> None:
        records = self._records
        places = np.searchsorted(records["board"], boards).clip(max=len(records) - 1)
        in_pool = records["board"][places] == boards
        records["idle"] += len(boards)
        places, returns, wins, costs = (each[in_pool] for each in (places, returns, wins, costs))
        add_episodes(records, places, returns, wins, costs, self.memory)
        self._waiting += len(boards)
        if self._waiting >= _UPDATE_EPISODES:
            if (context := self._native.shared_context) != self._context:
                # Returns under the old noise say nothing against the new optimum.
                self._context, self._records = context, new_records(records["board"])
            self._renew()
            self._set_weights()

    def _solve(self) -> None:
        """Compute and store the optimal return of each board whose replay priority needs it.

        Those are the boards that have had enough episodes, and have not been solved yet.
        """
        records = self._records
        due = (records["episodes"] >= _FIRST_EPISODES) & np.isnan(records["optimal"])
        if due.any():
            problem = Problem.ignoring_view(self._native, "BoardReplay")
            boards = problem.on_boards(records["board"][due])
            records["optimal"][due] = solve_boards(boards, self._native.workers)

    def _ranking(self) -> Array:
        """Return the positions of the replay pool's boards, from the highest priority down.

        Ties are broken at random.
        """
        return np.lexsort((self._generator.random(len(self._records)), -self.priorities))

    def _renew(self) -> None:
        self._due, self._waiting = self._due + self.renewal * self._waiting, 0
        records, count = self._records, min(int(self._due), len(self._records))
        self._due %= 1
        if count and len(self._boards) > len(records):
            new = np.setdiff1d(self._draw(count), records["board"])
            kept = records[self._ranking()[: len(records) - len(new)]]
            self._records = np.sort(np.concatenate([kept, new_records(new)]), order="board")

    def _set_weights(self) -> None:
        size, idle = len(self._records), self._records["idle"]
        weights = np.full(size, 1 / size)
        if self.priority != "uniform":
            weights[self._ranking()] = np.arange(1, size + 1) ** (-1 / self.temperature)
            if (is_new := np.isinf(self.priorities)).any():
                weights[is_new] = weights[is_new].mean()
            weights /= weights.sum()
            if idle.any():
                weights += self.staleness * (idle / idle.sum() - weights)
        self._native.set_boards(self.boards, weights)
        self._weights = weights

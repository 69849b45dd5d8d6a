"""A population of DQNs, on the native vector env."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch

from gridnoise_gym.core import checks, extras
from gridnoise_gym.deep import dqn
from gridnoise_gym.deep.networks import (
    Inputs,
    Networks,
    TrainedDQN,
    check_device,
    check_finite,
    parameter_shapes,
    without_denormals,
)
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import Selector
from gridnoise_gym.envs.wrappers import VectorSelectContext
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.learners import storage
from gridnoise_gym.learners.cohort import (
    Cohort,
    PopulationResult,
    Rounds,
    rising,
    selector_and_tests,
    stop_flag,
)
from gridnoise_gym.learners.deep_settings import BatchedDQNSettings
from gridnoise_gym.noise import ContextLike, Observed, observed_fields
from gridnoise_gym.scoring.episodes import Actor, Evaluator, Turn, seed_of_test
from gridnoise_gym.tasks.outcomes import masked, playable


class BatchedDQN(Cohort):
    """A population of independent DQNs that train at once. Its methods follow `Population`.

    Args:
        env: An env of this package from `gym.make`, with discrete actions and a time limit.
        agents: The number of agents; or a range of their numbers.
        seed: Agent `i` depends on this and on `i`. The other agents can change only its rounding.
        own_noise: As for `Population`.
        observe_context: What the networks see of the context, as `observe` of `SelectContext`.
        **settings: The fields of `BatchedDQNSettings`, among them `device`.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        agents: int | range,
        *,
        seed: int = 0,
        own_noise: bool = True,
        observe_context: Observed = False,
        **settings: Any,
    ) -> None:
        extras.require_torch()
        self.settings = checks.settings_of(BatchedDQNSettings, settings)
        self.settings.check_env(env)
        super().__init__(env, agents, seed, own_noise)
        checks.integer("The number of agents", len(self.seeds), 1)
        check_device(self.settings.device)
        self._space = env.observation_space
        self._observed = observed_fields("observe_context", observe_context)
        self._inputs = Inputs(env.observation_space, len(self._observed))
        self._snapshots: dict[int, Networks] = {}

    def bytes_per_agent(self, rounds: int = 100) -> int:
        """Return the most bytes that one agent takes in a training of this many rounds."""
        return dqn.bytes_per_agent(
            self.settings, self._inputs, self._problem.task.n_actions, rounds
        )

    def train(
        self,
        context: ContextLike | Selector | None = None,
        tests: Sequence[ContextLike] | None = None,
        *,
        rounds: int = 100,
        train_games: int = 10,
        test_games: int = 10,
        keep_q: bool = False,
        keep_after: Sequence[int] = (),
        test_env: gym.Env[Any, Any] | None = None,
        stop: Array | None = None,
    ) -> PopulationResult:
        """Train every DQN from scratch, in rounds of training episodes followed by greedy tests.

        `context` gives the noise of training, and `tests` the noise of each test, in `test_env` if
        one is given. Each of the `rounds` has `train_games` episodes of training, and `test_games`
        episodes for each test. With `keep_q`, the result has the final action values. Another
        thread can end the training by setting `stop[0]`.

        The networks are kept after each round, and also after each number of episodes in
        `keep_after`, so that `agent` can return them.
        """
        plan, stop = Rounds(rounds, train_games, test_games).checked(), stop_flag(stop)
        selector, changes = selector_and_tests(context, tests)
        if keep_q and self._observed:
            raise checks.GridnoiseError("keep_q needs agents that do not observe the context.")
        states = range(self._problem.task.count_states("keep_q") if keep_q else 0)
        evaluator = self._evaluator(test_env, changes, plan) if changes else None
        ends = [plan.train_games * (k + 1) for k in range(plan.rounds)]
        more = rising("keep_after", keep_after) if len(keep_after) else []
        checks.integer("The last of keep_after", max(more, default=0), 0, ends[-1])
        steps = self._learn(selector, sorted({*ends, *more}), False, stop)
        returns = np.empty((len(self.seeds), len(changes), plan.rounds))
        for k, episodes in enumerate(ends):
            if evaluator:
                seeds = [seed_of_test(seed, k) for seed in self.seeds.tolist()]
                played = evaluator.play(self._actor(self._snapshots[episodes]), seeds, stop)
                returns[:, :, k] = played.mean(axis=1).reshape(returns.shape[:2])
                steps += evaluator.n_steps
        q = None
        if keep_q:
            obs, masks = self._problem.view(np.array(states))
            agents = (self.agent(i, ends[-1]) for i in range(len(self.seeds)))
            q = np.stack([masked(agent.q_values(obs), masks) for agent in agents])
        return PopulationResult(returns, self.seeds, steps, q)

    def train_steps(
        self,
        steps: Sequence[int],
        context: ContextLike | Selector | None = None,
        *,
        stop: Array | None = None,
    ) -> None:
        """Train every DQN from scratch, and keep a copy of its network after each number of
        `steps`.
        """
        selector, _ = selector_and_tests(context, [])
        self._learn(selector, sorted(set(rising("steps", steps))), True, stop_flag(stop))

    def agent(self, number: int, after: int | None = None) -> TrainedDQN:
        """Return one trained DQN as an agent object.

        It has the network from the end of training or, with `after`, the one kept after that many
        episodes or steps.
        """
        if not self._snapshots:
            raise checks.GridnoiseError("There is no agent yet. Call train first.")
        if after is not None and after not in self._snapshots:
            kept = checks.shown(list(self._snapshots))
            raise checks.GridnoiseError(f"after must be one of {kept}, not {checks.shown(after)}.")
        networks = self._snapshots[max(self._snapshots) if after is None else after]
        own = networks.of([checks.integer("number", number, 0, len(self.seeds) - 1)])
        return TrainedDQN(own, self._inputs, self.settings.reward_scale)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save all networks that training has kept to exactly this path, as an `.npz` archive.

        The replay buffers and the optimisers are not kept, since `train` always starts anew.
        """
        self.agent(0)  # This raises if nothing has been trained.
        header = {
            "settings": dataclasses.asdict(self.settings),
            "own_noise": self.own_noise,
            "observe_context": self._observed,
            "spaces": self._spaces,
            "kept": list(self._snapshots),
        }
        by_layer = zip(*(each.parameters for each in self._snapshots.values()), strict=True)
        arrays = {f"layer{k}": torch.stack(each).cpu().numpy() for k, each in enumerate(by_layer)}
        storage.write_agent(Path(path), storage.DQNS, header, arrays | {"seeds": self.seeds})

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], env: gym.Env[Any, Any], device: str = "cpu"
    ) -> Self:
        """Load a saved population of DQNs, for an env with the same observations and actions."""
        header, arrays = storage.read_agent(Path(path), storage.DQNS)
        try:
            arguments = {key: header[key] for key in ("own_noise", "observe_context")}
            arguments |= header["settings"] | {"device": device}
            seeds, kept, spaces = arrays.pop("seeds"), list(header["kept"]), header["spaces"]
            layers = [arrays[f"layer{k}"] for k in range(len(arrays))]
        except (LookupError, TypeError):
            raise storage.damaged(Path(path)) from None
        dqns = cls(env, len(seeds), **arguments)
        storage.check_fit(spaces, dqns._spaces)
        sizes = dqn.layer_sizes(dqns.settings, dqns._inputs, dqns._problem.task.n_actions)
        shapes = [(len(kept), len(seeds), *shape) for shape in parameter_shapes(sizes)]
        if [each.shape for each in layers] != shapes:
            raise storage.damaged(Path(path))
        dqns.seeds = seeds
        for k, count in enumerate(kept):
            dqns._snapshots[count] = Networks.from_arrays([each[k] for each in layers], device)
        return dqns

    @property
    def _spaces(self) -> dict[str, Any]:
        """The env's kind and shape of observation and its number of actions, as a saved file has
        them.
        """
        obs_type, space = self._problem.obs_type, self._space
        size = list(space.shape or [gym.spaces.flatdim(space)])
        return {"obs_type": obs_type, "shape": size, "actions": self._problem.task.n_actions}

    def _evaluator(
        self, env: gym.Env[Any, Any] | None, changes: list[dict[str, Any]], plan: Rounds
    ) -> Evaluator:
        """Return an object that plays the test episodes of all DQNs after one round of training.

        They play in `env`, or for None in the training env, under each of the `changes` to its
        noise.
        """
        tested = self._problem if env is None else Problem.of(env, self._problem.user)
        self._problem.check_transfer_to(tested)
        if tested.time_limit is None:
            raise checks.GridnoiseError("test_env needs max_episode_steps.")
        return Evaluator(tested, changes, plan.test_games, self._observed, self._seed_masks)

    def _actor(self, networks: Networks) -> Actor:
        """Return a function that gives each test episode the greedy action of its agent's network.

        Only the networks of agents that are still playing are run.
        """
        n_agents = len(self.seeds)
        networks_of = functools.lru_cache(maxsize=1)(lambda *live: networks.of(list(live)))

        def act(turn: Turn) -> Array:
            actions = np.zeros(len(turn.starts), np.int64).reshape(n_agents, -1)
            live = np.unique(turn.playing // actions.shape[1])
            seen = self._inputs(turn.obs), np.asarray(turn.masks)
            inputs, masks = (each.reshape(*actions.shape, -1)[live] for each in seen)
            actions[live] = networks_of(*live.tolist()).best_actions(inputs, masks)
            return np.asarray(actions.ravel()[turn.playing])

        return act

    def _check_memory(self, snapshots: int) -> None:
        import psutil

        each, free = self.bytes_per_agent(snapshots), psutil.virtual_memory().available
        if each * len(self.seeds) > free:
            raise checks.TooLargeError(
                f"{len(self.seeds):,} DQNs need {each / 1e6:,.1f} MB each, and {free / 1e6:,.0f} "
                "MB are free. Train fewer at once, or lower buffer_size."
            )

    def _learn(self, selector: Selector, counts: list[int], by_step: bool, stop: Array) -> int:
        """Train all DQNs, and keep a copy of each network after each of `counts` episodes. With
        `by_step` the counts are steps. Return the total number of steps that counted.

        The batch steps together, so an agent that has passed its last count keeps playing, and
        those steps are ignored.
        """
        self._snapshots = {}
        self._check_memory(len(counts))
        agents = dqn.DQNs(self.settings, self.seeds, self._inputs, self._problem.task.n_actions)
        snapshots = {count: agents.online.of() for count in counts}
        clocks, steps = np.zeros(len(self.seeds), np.int64), 0
        with without_denormals(), contextlib.closing(self._steps(agents, selector)) as playing:
            while n_learning := int((clocks < counts[-1]).sum()):
                check_stop(stop)
                ticked = np.flatnonzero(next(playing) | by_step)
                clocks[ticked] += 1
                for count in snapshots.keys() & clocks[ticked].tolist():
                    snapshots[count].take(agents.online, ticked[clocks[ticked] == count])
                steps += n_learning
        check_finite(snapshots[counts[-1]].parameters)
        self._snapshots = snapshots
        return steps

    def _steps(self, agents: dqn.DQNs, selector: Selector) -> Generator[Array]:
        """Let every DQN act and learn, one step at a time and for ever.

        After each step, yield a boolean for each agent that says whether its episode has ended.
        """
        native = self._problem.vector(len(self.seeds), "SameStep")
        envs = VectorSelectContext(native, selector, self._observed)
        envs.mask_noise_seeds(self._seed_masks)
        obs, info = envs.reset(seed=self.seeds.tolist())
        inputs, legal = self._inputs(obs), playable(info["action_mask"])
        while True:
            before, actions = inputs, agents.choose(inputs, legal)
            obs, rewards, terminated, truncated, info = envs.step(actions)
            inputs, legal = self._inputs(obs), playable(info["action_mask"])
            last, last_legal = inputs.copy(), legal.copy()
            for i in np.flatnonzero(truncated):  # Here `obs` is already of the next episode.
                last[i] = self._inputs(info["final_obs"][i])[0]
                last_legal[i] = playable(info["final_info"]["action_mask"][i])
            scaled = rewards * self.settings.reward_scale
            agents.learn(dqn.Steps(before, actions, scaled, terminated, last, last_legal))
            yield terminated | truncated

"""The LoCA regret of van Seijen et al. (2020), for any agent."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.envs.actions import checked_actions
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.scoring.asking import Asker
from gridnoise_gym.scoring.episodes import Actor, Evaluator, Turn
from gridnoise_gym.tasks.loca import T2_REWARD

ENV_ID = "LoCANoisy-v0"
TEST_ARGUMENTS: dict[str, Any] = {"phase": 3, "start_columns": (10, 14), "max_episode_steps": 40}


@dataclass(frozen=True, kw_only=True)
class LoCASchedule:
    """How many steps each LoCA phase trains for, and how often the third is tested."""

    phase1_steps: int = 1_000_000
    phase2_steps: int = 50_000
    phase3_steps: int = 100_000
    test_every: int = 500
    test_games: int = 10

    def __post_init__(self) -> None:
        for field in fields(self):
            checks.integer(field.name, getattr(self, field.name), 1, 10**10)
        if self.phase3_steps % self.test_every:
            raise checks.GridnoiseError("phase3_steps must be a multiple of test_every.")

    @property
    def n_tests(self) -> int:
        """How many tests an agent takes in LoCA's last phase, after the reward has changed."""
        return self.phase3_steps // self.test_every

    def regret(self, shares: Array) -> Array:
        """Compute the LoCA regret, in thousands of steps, which says how slowly an agent adapted.

        The last axis of `shares` has, for each test, the share of episodes that reached the exit
        that is better after the change of reward. The regret is the sum of the shares that missed
        it, times the steps between tests.
        """
        regret: Array = self.test_every * (1 - shares).sum(axis=-1) / 1000
        return regret


class LoCAResult(NamedTuple):
    """Both regrets in thousands of steps, and the share of each test that reached T2.

    A regret counts only the steps of phase 3. If the last shares are below 1, the agent had not
    adapted by then, and its regret is a lower bound.
    """

    loca_regret: float
    default_regret: float
    loca_shares: Array
    default_shares: Array


def loca_regret(
    make_agent: Callable[[gym.Env[Any, Any]], Any],
    schedule: LoCASchedule | None = None,
    *,
    seed: int = 0,
    **arguments: Any,
) -> LoCAResult:
    """Measure how quickly an agent adapts to a local change of reward, as its LoCA regret.

    One agent goes through all three phases. A second goes through the third alone, which gives the
    default regret.

    Args:
        make_agent: Makes a new agent for an env. Like ours and those of Stable-Baselines3, it has
            `learn(steps)`, `set_env(env)`, and `predict(obs, deterministic=True)`, which returns
            the action and a state. A state that is not None is carried through each test episode.
        schedule: The lengths of the phases and the tests. The default is the paper's.
        seed: Seeds the tests. Seed the agent yourself.
        **arguments: Arguments of the envs, such as `obs_type` or `std`.
    """
    plan, first_seed = schedule or LoCASchedule(), checks.integer("seed", seed, 0)
    if not isinstance(plan, LoCASchedule):
        raise checks.GridnoiseError(f"schedule must be a LoCASchedule, not {checks.shown(plan)}.")
    if fixed := arguments.keys() & TEST_ARGUMENTS.keys():
        raise checks.GridnoiseError(f"The protocol sets {min(fixed)} itself.")
    test = Evaluator(Problem.named(ENV_ID, arguments | TEST_ARGUMENTS, "loca_regret"), [{}], 1)

    def shares(phases: tuple[int, ...]) -> Array:
        envs = {phase: gym.make(ENV_ID, phase=phase, **arguments) for phase in phases}
        agent, found = make_agent(envs[phases[0]]), []
        # Stable-Baselines3 would otherwise begin its schedules anew at each call.
        options = {}
        if "reset_num_timesteps" in inspect.signature(agent.learn).parameters:
            options["reset_num_timesteps"] = False
        for phase in phases[:-1]:
            agent.learn((plan.phase1_steps, plan.phase2_steps)[phase - 1], **options)
            agent.set_env(envs[phase + 1])

        test.envs.reset(seed=first_seed)
        for _ in range(plan.n_tests):
            agent.learn(plan.test_every, **options)
            returns = [test.play(_actor(agent), None) for _ in range(plan.test_games)]
            found.append(np.mean(np.equal(returns, T2_REWARD)))
        return np.array(found)

    changed, default = shares((1, 2, 3)), shares((3,))
    return LoCAResult(float(plan.regret(changed)), float(plan.regret(default)), changed, default)


def _actor(agent: object) -> Actor:
    """Wrap an agent for one test episode, so that it gets single observations and no masks."""
    act = Asker(agent, deterministic=True).through_one_episode()

    def actor(turn: Turn) -> Array:
        action = act(turn.obs[0] if turn.obs.ndim > 1 else turn.obs.item())
        return checked_actions(turn.task, [int(action.item())], 1)

    return actor

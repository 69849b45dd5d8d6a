"""Testing a model on a list of contexts while it learns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import CLEAN, FIELDS, ContextLike, Observed, as_changes, completed
from gridnoise_gym.scoring.agent_policies import PredictedPolicy
from gridnoise_gym.scoring.episodes import Evaluator


def _name(number: int, context: ContextLike) -> str:
    """Name a context for the logs by its number and its level, as in `0_mean0.3`.

    The number comes first because logs keep only a name's start. They cannot hold commas.
    """
    changes = as_changes(context)
    levels = [f"{key}{changes[key]:g}" for key in completed({}, changes) if _is_shown(key, changes)]
    return "_".join([str(number), *levels])


def _is_shown(key: str, changes: dict[str, Any]) -> bool:
    return key in changes and (key in CLEAN or changes[key] != FIELDS[key].default)


class ContextEvalCallback(BaseCallback):
    """A callback that tests a model in some contexts while it learns, and logs the mean returns.
    The tests are greedy episodes, all played in one vector env.

    Every test has the same seeds. A model whose `predict` takes `action_masks` gets them, one that
    learns under `VecNormalize` gets normalised observations, and a recurrent one keeps its state.

    Args:
        env_id: An id of this package.
        contexts: Each is a dict of changes to the context that `arguments` give, or a `Noise`.
        eval_freq: Test after this many timesteps, counted over all envs, and when training ends.
        n_eval_episodes: The episodes in each context.
        seed: Seeds the episodes.
        observe_context: What the model sees of the context, as for `SelectContext`.
        **arguments: The env's arguments, such as `obs_type`.

    Attributes:
        timesteps: When each test was made.
        returns: For each test, the returns by `[context, episode]`.
    """

    def __init__(
        self,
        env_id: str,
        contexts: Sequence[ContextLike],
        eval_freq: int = 10_000,
        n_eval_episodes: int = 100,
        *,
        seed: int = 0,
        observe_context: Observed = False,
        **arguments: Any,
    ) -> None:
        super().__init__()
        self.eval_freq = checks.integer("eval_freq", eval_freq, 1)
        self._seed = checks.integer("seed", seed, 0)
        episodes = checks.integer("n_eval_episodes", n_eval_episodes, 1)
        problem = Problem.named(env_id, arguments, "ContextEvalCallback")
        self._evaluator = Evaluator(problem, contexts, episodes, observe_context)
        self._names = [_name(number, context) for number, context in enumerate(contexts)]
        self.timesteps: list[int] = []
        self.returns: list[Array] = []

    def _on_training_start(self) -> None:
        self._last = self.model.num_timesteps
        shown = self._evaluator.envs.single_observation_space
        self._policy = PredictedPolicy(self.model, shown, normalise=True)

    def _on_step(self) -> bool:
        if self.num_timesteps // self.eval_freq > self._last // self.eval_freq:
            self._test()
        return True

    def _on_training_end(self) -> None:
        # An on-policy model has learned since its last step, so a test made then is out of date.
        if self.timesteps[-1:] == [self.num_timesteps]:
            del self.timesteps[-1], self.returns[-1]
        self._test()

    def _test(self) -> None:
        returns = self._evaluator.play(self._policy.actor(self._seed), self._seed)
        self._last = self.num_timesteps
        self.timesteps.append(self.num_timesteps)
        self.returns.append(returns)
        for name, mean in zip(self._names, np.mean(returns, axis=1).tolist(), strict=True):
            self.logger.record(f"eval/{name}", mean)
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)

"""What the agents that learn in a vector env share: their network, their envs and their files."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from gridnoise_gym.core import checks
from gridnoise_gym.core.progress import progress_bar
from gridnoise_gym.deep.networks import check_device, check_finite, without_denormals
from gridnoise_gym.envs.oracle import VectorOracle
from gridnoise_gym.envs.priorities import BY_GAPS, PRIORITIES
from gridnoise_gym.envs.replay import BoardReplay
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners import storage
from gridnoise_gym.learners.deep_settings import VectorSettings
from gridnoise_gym.sb3.learners import PPO_ADAM, OwnGenerators
from gridnoise_gym.sb3.network_inputs import AsInputs, DenseLayers, MaskedInputs, form_of, scales_of
from gridnoise_gym.sb3.vec_env import NoisyVecEnv
from gridnoise_gym.scoring.asking import Observations
from gridnoise_gym.scoring.learned_on import changing_wrapper
from gridnoise_gym.scoring.policies import draw_actions
from gridnoise_gym.tasks.base import CENTRED

_PASSED_ON = ("n_steps", "batch_size", "n_epochs", "gae_lambda", "clip_range", "ent_coef", "device")
_REWARD_STATISTICS = ("mean", "var", "count")
# A sample of a rollout's inputs gives their statistics. The stride is prime, so that the sample
# has every step of a rollout of the usual lengths.
_SAMPLED_EVERY = 7


class DeclaredOracle(VectorOracle):
    """The oracle of one of our learners, whose name or settings show that it has one.

    Unlike any other, it is allowed on a budget of steps.
    """

    is_declared = keeps_mdp = keeps_problem = keeps_observations = True


class VectorAgent:
    """The base class of the agents that learn in a vector env.

    Args:
        envs: A native vector env with `autoreset_mode="SameStep"`, perhaps inside wrappers.
        seed: It fixes the training, whatever else draws from the global generators meanwhile.
        **settings: The fields of the learner's settings.

    Attributes:
        model: The model of Stable-Baselines3. It sees flat inputs that end in the action mask.
    """

    obs_type = CENTRED
    vector_envs: ClassVar[int]
    _settings_class: ClassVar[type[VectorSettings]]
    _format: ClassVar[storage.Format]

    def __init__(self, envs: Any, *, seed: int = 0, **settings: Any) -> None:
        adapter = _adapted(envs, settings.get("replay"))
        if settings.setdefault("vector_envs", adapter.num_envs) != adapter.num_envs:
            raise checks.GridnoiseError(f"vector_envs must be that of envs, {adapter.num_envs}.")
        self._set_up(adapter, form_of(adapter), seed, settings)
        scales = scales_of(adapter, self._inputs.space.shape[0])
        self.model.policy.features_extractor.scales.copy_(torch.from_numpy(scales))

    def _set_up(
        self, envs: NoisyVecEnv | None, form: dict[str, Any], seed: int, given: dict[str, Any]
    ) -> None:
        settings = self.settings = checks.settings_of(self._settings_class, given)
        check_device(settings.device)
        self.seed, self._inputs = checks.integer("seed", seed, 0), MaskedInputs(form)
        self._envs, self._surplus = envs, 0
        self._choices = np.random.default_rng(seed)
        inner = AsInputs(envs, self._inputs) if envs else _without_episodes(self._inputs)
        # Scaling rewards by the spread of the returns lets one set of defaults serve every task.
        self._scaler = VecNormalize(inner, norm_obs=False, gamma=settings.discount)
        layers = {
            "widths": [settings.hidden_size] * settings.hidden_layers,
            "n_actions": self._inputs.n_actions,
            "standardise": settings.standardise,
            "layer_norm": settings.layer_norm,
        }
        network = {
            "features_extractor_class": DenseLayers,
            "features_extractor_kwargs": layers,
            "net_arch": [],
            "optimizer_kwargs": dict(PPO_ADAM),
        }
        shared = {name: getattr(settings, name) for name in _PASSED_ON if hasattr(settings, name)}
        shared["seed"] = seed % 2**32 if envs else None
        shared["batch_size"] = _batch_size(settings.n_steps * inner.num_envs, settings.batch_size)
        self._generators = OwnGenerators(settings.device)
        self.learned_behind = changing_wrapper(envs)
        with self._generators.in_use():
            self.model = self._make_model(network, gamma=settings.discount, **shared)
        self.model.set_logger(Logger(None, []))
        self._seed_envs()

    def _make_model(self, network: dict[str, Any], **shared: Any) -> Any:
        raise NotImplementedError

    def _seed_envs(self) -> None:
        """Seed an agent's training envs from its own seed and the number of steps it has taken.

        The envs then repeat neither another agent's episodes, nor those that this agent played
        before it was saved.
        """
        self._env_seed = (self.seed << 32) + (self.num_timesteps << 96)
        self._scaler.seed(self._env_seed)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.num_timesteps:,} steps, {self.settings})"

    @property
    def num_timesteps(self) -> int:
        """The steps of training so far, in all envs together."""
        return int(self.model.num_timesteps)

    def learn(self, total_timesteps: int) -> Self:
        """Learn from this many more steps, counted over all envs.

        It learns from whole rollouts. Steps that the last one adds count towards the next call, so
        several calls train exactly as one long call does.
        """
        if self._envs is None:
            raise checks.GridnoiseError("The agent has no envs. Give some to load().")
        steps, settings = checks.whole_steps(total_timesteps), self.settings
        due, self._surplus = self.num_timesteps + steps - self._surplus, 0
        with (
            self._generators.in_use(),
            without_denormals(),
            progress_bar("Training", steps) as advance,
        ):
            while (before := self.num_timesteps) < due:
                self._learn_from_rollout(decay=1 + before / settings.halving_steps)
                advance(self.num_timesteps - before)
        self._surplus = self.num_timesteps - due
        check_finite(self.model.policy.parameters())
        return self

    def _learn_from_rollout(self, decay: float) -> None:
        """Play one rollout and learn from it, with the learning rate divided by `decay`."""
        raise NotImplementedError

    def _note_inputs(self, inputs: Array) -> None:
        """Add a rollout's inputs to the network's statistics, after it has learned from them."""
        self.model.policy.features_extractor.note_inputs(self._tensor(inputs[::_SAMPLED_EVERY]))

    def seed_ties(self, seed: int) -> None:
        """Seed the random draws with which `predict` picks actions.

        They have no effect on learning.
        """
        self._choices = np.random.default_rng(checks.integer("seed", seed, 0))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the agent to exactly this path, as an `.npz` archive.

        It holds the networks, and the optimiser's state and statistics that further training needs.
        """
        policy, spread = self.model.policy, self._scaler.ret_rms
        header = {
            "settings": dataclasses.asdict(self.settings),
            "spaces": self._inputs.form,
            "seed": self.seed,
            "num_timesteps": self.num_timesteps,
            "ent_coef": self.model.ent_coef,
            "learned_behind": self.learned_behind,
            "returns": {name: float(getattr(spread, name)) for name in _REWARD_STATISTICS},
        }
        tensors = {f"network/{name}": each for name, each in policy.state_dict().items()}
        for number, state in policy.optimizer.state_dict()["state"].items():
            tensors |= {f"adam/{number}/{name}": each for name, each in state.items()}
        arrays = {name: each.cpu().numpy() for name, each in tensors.items()}
        storage.write_agent(Path(path), self._format, header, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str], envs: Any = None, device: str = "cpu") -> Self:
        """Load a saved agent.

        Given `envs` that fit it, it can go on learning, in new episodes.
        """
        header, arrays = storage.read_agent(Path(path), cls._format)
        replay = isinstance(saved := header.get("settings"), dict) and saved.get("replay")
        agent, adapter = cls.__new__(cls), None if envs is None else _adapted(envs, replay or None)
        if adapter:
            storage.check_fit(header.get("spaces"), form_of(adapter))
        changes: dict[str, str | int] = {"device": check_device(device)}
        if adapter:
            changes["vector_envs"] = adapter.num_envs
        try:
            header = cls._upgraded(header)
            agent._set_up(adapter, header["spaces"], header["seed"], header["settings"] | changes)
            agent._restore(header, arrays)
        except (ValueError, LookupError, TypeError, RuntimeError):
            raise storage.damaged(Path(path)) from None
        return agent

    @staticmethod
    def _upgraded(header: dict[str, Any]) -> dict[str, Any]:
        """Return a saved agent's header in the newest version of its format."""
        return header

    def _restore(self, header: dict[str, Any], arrays: dict[str, Array]) -> None:
        policy, weights = self.model.policy, dict[str, torch.Tensor]()
        adam = policy.optimizer.state_dict()
        for key, array in arrays.items():
            part, *place, name = key.split("/")
            state = weights if part == "network" else adam["state"].setdefault(int(place[0]), {})
            state[name] = torch.tensor(array)
        policy.load_state_dict(weights)
        policy.optimizer.load_state_dict(adam)
        for name in _REWARD_STATISTICS:
            setattr(self._scaler.ret_rms, name, header["returns"][name])
        self.model.num_timesteps, self.model.ent_coef = header["num_timesteps"], header["ent_coef"]
        self.learned_behind = header.get("learned_behind") or self.learned_behind
        self._seed_envs()

    def _tensor(self, array: Array) -> torch.Tensor:
        return torch.as_tensor(array, device=self.model.device)

    def _probabilities(self, logits: torch.Tensor, inputs: Array) -> Array:
        """Turn logits `[batch, action]` into float64 probabilities of the legal actions."""
        is_illegal = torch.from_numpy(inputs[:, -self._inputs.n_actions :] == 0)
        legal = logits.double().cpu().masked_fill(is_illegal, -torch.inf)
        return np.asarray(legal.softmax(1).numpy())

    def _choose(self, probabilities: Array, deterministic: bool) -> Array:
        if deterministic:
            return cast(Array, probabilities.argmax(-1))
        return draw_actions(self._choices, probabilities)


class DenseAgent(VectorAgent):
    """The base class of the agents without a memory. Their network is the policy of MaskablePPO."""

    def _make_model(self, network: dict[str, Any], **shared: Any) -> MaskablePPO:
        return MaskablePPO("MlpPolicy", self._scaler, policy_kwargs=network, **shared)

    def action_probabilities(self, observations: Observations, action_masks: Any) -> Array:
        """Return the probability of each action, for an observation or for each of a batch."""
        inputs, policy = self._inputs(observations, action_masks), self.model.policy
        # This leaves out the policy's `Distribution`, which takes longer than a small batch does.
        with torch.inference_mode():
            logits = policy.action_net(policy.features_extractor(self._tensor(inputs)))
        found = self._probabilities(logits, inputs)
        return found if self._inputs.is_batch(observations) else found[0]

    def predict(
        self, observation: Observations, action_masks: Any, deterministic: bool = False
    ) -> tuple[Array, None]:
        """Choose an action for an observation, or for each of a batch, and return `(action, None)`.

        The action is drawn from the policy or, with `deterministic`, is the likeliest.
        """
        probabilities = self.action_probabilities(observation, action_masks)
        return self._choose(probabilities, deterministic), None


def _batch_size(rollout: int, most: int) -> int:
    """Return the size that cuts a rollout into nearly equal batches of at most `most` steps.

    PPO divides a batch's advantages by their spread, which is NaN for a last batch of one step.
    """
    even = math.ceil(rollout / math.ceil(rollout / most))
    for size in range(even, 1, -1):
        if rollout % size != 1:
            return size
    raise checks.GridnoiseError(
        f"batch_size={most} would leave a batch of one step from a rollout of {rollout:,}. Choose "
        "a larger batch_size, or an even n_steps."
    )


def _adapted(envs: object, replay: str | None) -> NoisyVecEnv:
    if not isinstance(envs, gym.vector.VectorEnv):
        raise checks.GridnoiseError(
            f'envs must come from gym.make_vec(..., autoreset_mode="SameStep"), '
            f"not be {checks.shown(envs)}."
        )
    if replay == BY_GAPS:
        envs = DeclaredOracle(envs)
    if replay is not None:
        envs = BoardReplay(envs, checks.choice("replay", replay, PRIORITIES))
    adapter = NoisyVecEnv(envs, full_infos=False)
    VectorSettings.check_env(envs)
    return adapter


def _without_episodes(inputs: MaskedInputs) -> VecEnv:
    """Return an env that only has spaces, since a model cannot be built without one."""
    env: gym.Env[Any, Any] = gym.Env()
    env.observation_space, env.action_space = inputs.space, gym.spaces.Discrete(inputs.n_actions)
    return DummyVecEnv([lambda: env])

"""PPO on many envs at once, with and without a memory."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from gridnoise_gym.core import checks
from gridnoise_gym.core.progress import progress_bar
from gridnoise_gym.deep.networks import check_device, check_finite, without_denormals
from gridnoise_gym.envs.priorities import PRIORITIES
from gridnoise_gym.envs.replay import BoardReplay
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners import storage
from gridnoise_gym.learners.deep_settings import RecurrentPPOSettings, VectorPPOSettings
from gridnoise_gym.sb3.learners import PPO_ADAM, OwnGenerators
from gridnoise_gym.sb3.network_inputs import AsInputs, DenseLayers, MaskedInputs, form_of, scales_of
from gridnoise_gym.sb3.vec_env import NoisyVecEnv
from gridnoise_gym.scoring.asking import Memory, Observations
from gridnoise_gym.scoring.learned_on import changing_wrapper
from gridnoise_gym.scoring.policies import draw_actions
from gridnoise_gym.tasks.base import CENTRED

_PASSED_ON = ("n_steps", "batch_size", "n_epochs", "gae_lambda", "clip_range", "ent_coef", "device")
_REWARD_STATISTICS = ("mean", "var", "count")
# A sample of a rollout's inputs gives their statistics. The stride is prime, so that the sample
# has every step of a rollout of the usual lengths.
_SAMPLED_EVERY = 7
_ENTROPY_GAIN = 0.2  # One rollout multiplies the weight of the entropy by at most exp of this.
_MOST_ENT_COEF = 0.3  # With more, an agent that has learned would throw games away.
# Files of version 1 lack these settings, and their agents had none of the three.
_AS_IN_VERSION_1 = {"entropy_floor": 0, "standardise": False, "layer_norm": False}


class _VectorAgent:
    """The base class of the two PPO agents that learn in a vector env.

    Args:
        envs: A native vector env with `autoreset_mode="SameStep"`, perhaps inside wrappers.
        seed: It fixes the training, whatever else draws from the global generators meanwhile.
        **settings: The fields of the learner's settings.

    Attributes:
        model: The model of Stable-Baselines3. It sees flat inputs that end in the action mask.
    """

    obs_type = CENTRED
    vector_envs: ClassVar[int]
    _settings_class: ClassVar[type[VectorPPOSettings]]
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
        self._has_envs, self._surplus = envs is not None, 0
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
        shared = {name: getattr(settings, name) for name in _PASSED_ON}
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
        self._scaler.seed((self.seed << 32) + (self.num_timesteps << 96))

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
        if not self._has_envs:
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
        model, settings = self.model, self.settings
        model.lr_schedule = ConstantSchedule(settings.learning_rate / decay)
        model.learn(1, reset_num_timesteps=False, log_interval=None)
        seen = model.rollout_buffer.observations.reshape(-1, *self._inputs.space.shape)
        sample = seen[::_SAMPLED_EVERY]
        model.policy.features_extractor.note_inputs(self._tensor(sample))
        if settings.entropy_floor:
            self._keep_exploring(sample, settings.entropy_floor / decay)

    def _keep_exploring(self, inputs: Array, floor: float) -> None:
        """Raise the weight of the entropy while the policy's is too low, and otherwise lower it.

        A policy that is sure of its actions tries no others, and so never learns that it is wrong.
        `floor` is a share of the entropy that random play has in the states of `inputs`.
        """
        n_legal = inputs[:, -self._inputs.n_actions :].sum(axis=1)
        if not (wanted := floor * float(np.log(n_legal).mean())):
            return
        entropy = -float(self.model.logger.name_to_value["train/entropy_loss"])
        weight = self.model.ent_coef * math.exp(_ENTROPY_GAIN * (1 - entropy / wanted))
        self.model.ent_coef = max(min(weight, _MOST_ENT_COEF), self.settings.ent_coef)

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
        """Load a saved PPO agent.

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
            if header["format_version"] == 1:
                header["settings"] |= _AS_IN_VERSION_1
                header["ent_coef"] = header["settings"]["ent_coef"]
            agent._set_up(adapter, header["spaces"], header["seed"], header["settings"] | changes)
            agent._restore(header, arrays)
        except (ValueError, LookupError, TypeError, RuntimeError):
            raise storage.damaged(Path(path)) from None
        return agent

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


class VectorPPOAgent(_VectorAgent):
    """An agent with MaskablePPO and a dense network, on a vector env. See `VectorPPOSettings`."""

    vector_envs = VectorPPOSettings.vector_envs
    _settings_class, _format = VectorPPOSettings, storage.VECTOR_PPO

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


class RecurrentPPOAgent(_VectorAgent):
    """An agent with RecurrentPPO: a dense network and an LSTM. See `RecurrentPPOSettings`."""

    vector_envs = RecurrentPPOSettings.vector_envs
    _settings_class, _format = RecurrentPPOSettings, storage.RECURRENT_PPO
    settings: RecurrentPPOSettings

    def _make_model(self, network: dict[str, Any], **shared: Any) -> RecurrentPPO:
        network |= {"lstm_hidden_size": self.settings.memory_size}
        model = RecurrentPPO("MlpLstmPolicy", self._scaler, policy_kwargs=network, **shared)
        policy: Any = model.policy
        policy.action_net.register_forward_hook(policy.features_extractor.mask_logits)
        return model

    def predict(
        self,
        observation: Observations,
        state: Memory = None,
        episode_start: Any = None,
        action_masks: Any = None,
        *,
        greedy: bool = False,
    ) -> tuple[Array, tuple[Array, Array]]:
        """Choose an action for an observation or a batch, and return it with the LSTM's new
        `state`.

        The action is drawn from the policy or, with `greedy`, is the likeliest. Pass `state` back
        at the next step. `episode_start` marks the observations whose memory is cleared first.
        """
        inputs, policy = self._inputs(observation, action_masks), self.model.policy
        blank = np.zeros((1, len(inputs), self.settings.memory_size), np.float32)
        memory = tuple(map(self._tensor, (blank, blank) if state is None else state))
        starts = np.broadcast_to(episode_start is not None and episode_start, len(inputs))
        with torch.no_grad():
            distribution, (hidden, cells) = policy.get_distribution(
                self._tensor(inputs), memory, self._tensor(starts.astype(np.float32))
            )
        actions = self._choose(
            self._probabilities(distribution.distribution.logits, inputs), greedy
        )
        state = hidden.cpu().numpy(), cells.cpu().numpy()
        return actions if self._inputs.is_batch(observation) else actions[0], state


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
    if replay is not None:
        envs = BoardReplay(envs, checks.choice("replay", replay, PRIORITIES))
    adapter = NoisyVecEnv(envs, full_infos=False)
    VectorPPOSettings.check_env(envs)
    return adapter


def _without_episodes(inputs: MaskedInputs) -> VecEnv:
    """Return an env that only has spaces, since a model cannot be built without one."""
    env: gym.Env[Any, Any] = gym.Env()
    env.observation_space, env.action_space = inputs.space, gym.spaces.Discrete(inputs.n_actions)
    return DummyVecEnv([lambda: env])

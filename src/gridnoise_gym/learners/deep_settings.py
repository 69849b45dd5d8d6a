"""The settings of the deep learners. Checking them needs no torch."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, cast

from gridnoise_gym.core import checks
from gridnoise_gym.envs import NoisyEnv
from gridnoise_gym.envs.common import EnvCore
from gridnoise_gym.envs.priorities import PRIORITIES

if TYPE_CHECKING:
    from gridnoise_gym.learners.objects import AnyEnv

MAX_ENVS = 2**16  # the most envs that one agent may learn in

# A setting that is not listed here goes from 1 to 10**9 if it is whole, and otherwise from 0 to 1.
_RANGES = {
    "reward_scale": (1e-9, 1e9),
    "batch_size": (2, 2**16),
    "buffer_size": (1, 10**8),
    "learning_starts": (0, 10**9),
    "n_steps": (2, 10**6),
    "hidden_size": (1, 2**16),
    "hidden_layers": (0, 100),
    "memory_size": (1, 2**16),
    "vector_envs": (1, MAX_ENVS),
    "halving_steps": (1, 10**15),
}


@dataclass(frozen=True, kw_only=True)
class DeepSettings:
    """The settings that all deep learners take.

    Attributes:
        learning_rate: The learning rate of Adam.
        discount: The weight of the next state's value.
        batch_size: The steps in one update.
    """

    learning_rate: float = 2e-4
    discount: float = 0.95
    batch_size: int = 32

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name == "device":
                checks.choice("device", getattr(self, field.name), ("cpu", "cuda"))
                continue
            if field.name == "replay":
                if (priority := getattr(self, field.name)) is not None:
                    checks.choice("replay", priority, PRIORITIES)
                continue
            if field.type is bool:
                checks.flag(field.name, getattr(self, field.name))
                continue
            check: Any = checks.integer if field.type is int else checks.number
            bounds = _RANGES.get(field.name, (1, 10**9) if field.type is int else (0, 1))
            value = check(field.name, getattr(self, field.name), *bounds)
            object.__setattr__(self, field.name, value)

    @classmethod
    def check_env(cls, env: "AnyEnv") -> None:
        """Raise if the learner cannot learn in this env."""
        if cast(EnvCore, env.unwrapped).obs_type == "rgb":
            raise checks.GridnoiseError('This network is too wide for pixels. Use obs_type="grid".')


@dataclass(frozen=True, kw_only=True)
class SingleEnvSettings(DeepSettings):
    """The settings of a deep learner that learns in a single env.

    `reward_scale` multiplies the rewards of training. Tests report the rewards as they are.
    """

    reward_scale: float = 0.01

    @classmethod
    def check_env(cls, env: "AnyEnv") -> None:
        if not isinstance(getattr(env, "unwrapped", None), NoisyEnv):
            raise checks.GridnoiseError(
                f"env must be a single env of this package, not {checks.shown(env)}."
            )
        super().check_env(env)


@dataclass(frozen=True, kw_only=True)
class DQNSettings(SingleEnvSettings):
    """The settings of the DQN. The defaults are the thesis's, except for `reward_scale`,
    `train_freq` and `target_update_interval`, which it leaves open.

    Attributes:
        buffer_size: The steps that the replay buffer holds.
        learning_starts: The steps before the first update.
        final_epsilon: The value to which epsilon falls from 1.
        epsilon_updates: The number of updates over which epsilon falls.
        train_freq: The steps between updates.
        target_update_interval: The steps between copies to the target network.
    """

    buffer_size: int = 100_000
    learning_starts: int = 5_000
    final_epsilon: float = 0.1
    epsilon_updates: int = 10_000
    train_freq: int = 4
    target_update_interval: int = 400

    @classmethod
    def check_env(cls, env: "AnyEnv") -> None:
        super().check_env(env)
        if not cast(EnvCore, env.unwrapped).task.n_actions:
            raise checks.GridnoiseError("dqn needs discrete actions. Use ppo.")


@dataclass(frozen=True, kw_only=True)
class BatchedDQNSettings(DQNSettings):
    """The settings of `BatchedDQN`: those of the thesis's DQN, on a dense network.

    Attributes:
        hidden_size: The units of each hidden layer.
        hidden_layers: The number of those layers.
        device: Where the networks learn: `"cpu"` or `"cuda"`.
    """

    hidden_size: int = 64
    hidden_layers: int = 2
    device: str = "cpu"


@dataclass(frozen=True, kw_only=True)
class PPOSettings(SingleEnvSettings):
    """The settings of PPO. The fields added here have Stable-Baselines3's names and meanings."""

    learning_rate: float = 3e-4
    batch_size: int = 64
    n_steps: int = 256
    n_epochs: int = 4
    gae_lambda: float = 0.95
    clip_range: float = 0.2
    ent_coef: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_steps % self.batch_size:
            raise checks.GridnoiseError("n_steps must be a multiple of batch_size.")


@dataclass(frozen=True, kw_only=True)
class VectorSettings(DeepSettings):
    """The settings of a deep learner on a vector env. Fields that are not listed mean what they do
    in `PPOSettings` and `BatchedDQNSettings`.

    Attributes:
        vector_envs: The envs that an agent learns in at once. A rollout has `n_steps` in each.
        batch_size: The most steps in one update. A rollout is cut into batches of equal size.
        halving_steps: The learning rate is divided by `1 + steps / halving_steps`. That needs no
            total of steps, so training can be cut into parts, or go on.
        standardise: Whether each input is standardised by its mean and spread in training.
        layer_norm: Whether each hidden layer has layer normalisation.
        replay: A priority of `BoardReplay`, which then chooses the boards of training.
    """

    learning_rate: float = 3e-3
    discount: float = 0.98
    batch_size: int = 512
    vector_envs: int = 256
    halving_steps: int = 1_000_000
    n_steps: int = 16
    n_epochs: int = 1
    hidden_size: int = 128
    hidden_layers: int = 2
    standardise: bool = True
    layer_norm: bool = True
    device: str = "cpu"
    replay: str | None = None

    @classmethod
    def check_env(cls, env: "AnyEnv") -> None:
        super().check_env(env)
        if not cast(EnvCore, env.unwrapped).task.n_actions:
            raise checks.GridnoiseError("This learner needs discrete actions. Use ppo.")


@dataclass(frozen=True, kw_only=True)
class ImitationSettings(VectorSettings):
    """The settings of the learner that the solver teaches.

    Attributes:
        discount: The discount of the solver's values. Without one, a wasted step costs so little
            beside a risk of death that the network learns to linger.
        temperature: The weight of the policy's entropy, beside its expected gap in units of a
            random action's. It falls as the learning rate does.
    """

    discount: float = 0.99
    halving_steps: int = 250_000
    temperature: float = 0.2


@dataclass(frozen=True, kw_only=True)
class VectorPPOSettings(VectorSettings):
    """The settings of PPO on a vector env.

    Attributes:
        ent_coef: The least weight of the policy's entropy in the loss.
        entropy_floor: That weight rises while the entropy is below this share of random play's.
            The share falls as the learning rate does. With 0 the weight stays at `ent_coef`.
    """

    gae_lambda: float = 0.7
    clip_range: float = 0.2
    ent_coef: float = 0.05
    entropy_floor: float = 0.8


@dataclass(frozen=True, kw_only=True)
class RecurrentPPOSettings(VectorPPOSettings):
    """The settings of recurrent PPO.

    `memory_size` is the number of units in the LSTM of the policy, and in that of the value.
    """

    # This learner finds wins later, and with less entropy it would settle on fleeing for ever.
    ent_coef: float = 0.08
    hidden_layers: int = 1
    memory_size: int = 64

"""A tabular learner and its settings, whether it learns as an object or in a population."""

from dataclasses import dataclass, replace
from typing import Any, get_type_hints

import numpy as np

from gridnoise_gym import learners
from gridnoise_gym.core import checks
from gridnoise_gym.kernels.acting import Compiled
from gridnoise_gym.kernels.dispatch import implementations
from gridnoise_gym.kernels.jit import Array, unrolled
from gridnoise_gym.kernels.learner import LearnerGuard
from gridnoise_gym.kernels.learning import Tuning
from gridnoise_gym.learners.rules.double_q import DoubleQLearner
from gridnoise_gym.learners.rules.dyna_q import DynaQLearner
from gridnoise_gym.learners.rules.q_learning import QLearner
from gridnoise_gym.learners.rules.r_max import RMaxLearner
from gridnoise_gym.learners.rules.robust_q import RobustQLearner
from gridnoise_gym.learners.rules.sarsa import SarsaLearner

ALGORITHMS: dict[str, Any] = {
    "q_learning": QLearner,
    "sarsa": SarsaLearner,
    "random": QLearner,  # with a step size of 0
    "double_q": DoubleQLearner,
    "dyna_q": DynaQLearner,
    "r_max": RMaxLearner,
    "robust_q": RobustQLearner,
}
GPU_ALGORITHMS = ("q_learning", "sarsa", "random")
EXPLORATIONS = ("boltzmann", "epsilon_greedy")
# For each way of exploring: the setting that it uses, and the one that it ignores.
_AMOUNTS = {"boltzmann": ("temperature", "epsilon"), "epsilon_greedy": ("epsilon", "temperature")}
_EXPLORING = ("exploration", "temperature", "epsilon")
# A learner cannot use these names: `Population`, `TabularAgent` and experiment files take them.
_TAKEN = {
    "algorithm",
    "name",
    "env",
    "agents",
    "seed",
    "own_noise",
    "workers",
    "device",
    "use_mask",
}
_RANGES = {"step_size": (0, 1), "discount": (0, 1), "epsilon": (0, 1), "temperature": (1e-9, 1e9)}


def is_learner(value: object) -> bool:
    """Return whether `value` is a NamedTuple class, as a compiled learner must be."""
    return isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")


@dataclass(frozen=True)
class TabularSettings:
    """The settings by which a tabular agent learns. The learner's own are attributes too.

    Attributes:
        algorithm: A built-in name, or the `"module:Class"` of a user's learner.
        learner: The learner's NamedTuple, which holds its own settings.
        exploration: `"boltzmann"` or `"epsilon_greedy"`; None if the learner chooses for itself.
        temperature: The temperature of Boltzmann exploration.
        epsilon: The probability that epsilon-greedy exploration takes any legal action.
    """

    algorithm: str
    learner: Any
    exploration: str | None = None
    temperature: float = 1.5
    epsilon: float = 0.1

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> "TabularSettings":
        """Build settings from a user's arguments, and refuse any that would have no effect."""
        given = dict(arguments)
        name, kind = _learner_class(given.pop("algorithm", "q_learning"))
        exploring = () if kind in implementations[learners.choose_action] else _EXPLORING
        if clashes := {*_TAKEN, *exploring}.intersection(kind._fields):
            field = min(clashes)
            raise checks.GridnoiseError(
                f"{kind.__name__} cannot have a setting {field!r}: every learner has that "
                + ("unless it implements choose_action." if field in exploring else "argument.")
            )
        checks.known_keys("agent setting", given, ["algorithm", *exploring, *kind._fields])
        ranges = _RANGES | getattr(kind, "ranges", {})
        own = {
            field: _checked(field, given.get(field, default), _type_of(kind, field), ranges)
            for field, default in kind._field_defaults.items()
        }
        settings = cls(name, kind(**own))
        if not exploring:
            return settings
        way = checks.choice("exploration", given.get("exploration", "boltzmann"), EXPLORATIONS)
        used, unused = _AMOUNTS[way]
        amount: Any = {used: _checked(used, given.get(used, getattr(cls, used)), float, ranges)}
        if unused in given:
            raise checks.GridnoiseError(
                f"{unused} has no effect with exploration={way!r}. "
                f"Choose from: {', '.join(EXPLORATIONS)}."
            )
        return replace(settings, exploration=way, **amount)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # `copy` and `pickle` must not find the learner's own hooks
            raise AttributeError(name)
        return getattr(vars(self).get("learner"), name)

    def __repr__(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.as_arguments().items())

    def as_arguments(self) -> dict[str, Any]:
        """Return the settings that have an effect, in the form that `from_arguments` takes."""
        used = "temperature" if self.exploration == "boltzmann" else "epsilon"
        names = ("algorithm", "exploration", used) if self.exploration else ("algorithm",)
        return {name: getattr(self, name) for name in names} | dict(self.learner._asdict())

    def tuning(self, n_actions: int) -> Tuning:
        """Return the settings as the `Tuning` tuple that kernels take.

        It holds scratch space, so each thread needs its own.
        """
        return Tuning(
            on_policy=bool(getattr(self.learner, "on_policy", False)),
            step_size=float(getattr(self._learning, "step_size", 0)),
            discount=float(getattr(self.learner, "discount", 0)),
            boltzmann=self.exploration == "boltzmann",
            temperature=self.temperature,
            epsilon=self.epsilon,
            has_own_choice=self.exploration is None,
            actions=unrolled(n_actions),
            weights=np.empty(n_actions),
        )

    def compiled(self, legal: Array) -> Compiled:
        """Bundle a tabular learner, its settings and the legal actions for compiled code.

        `legal` is a mask by `[state, action]`.
        """
        seen, n_actions = legal.view(), legal.shape[1]
        seen.flags.writeable = False
        learner = LearnerGuard.around(self._learning)
        return Compiled(learner, self.tuning(n_actions), seen, np.empty(n_actions))

    @property
    def _learning(self) -> Any:
        return self.learner._replace(step_size=0.0) if self.algorithm == "random" else self.learner


def _learner_class(algorithm: Any) -> tuple[str, Any]:
    """Return the name and the class of an algorithm, given either of them."""
    if algorithm == "batched_dqn":
        raise checks.GridnoiseError(
            "batched_dqn is not tabular. Use gridnoise_gym.deep.BatchedDQN."
        )
    if isinstance(algorithm, str) and ":" not in algorithm:
        return algorithm, ALGORITHMS[checks.choice("algorithm", algorithm, ALGORITHMS)]
    kind = checks.imported("algorithm", algorithm) if isinstance(algorithm, str) else algorithm
    if not is_learner(kind):
        raise checks.GridnoiseError(
            "algorithm must be a name, or the NamedTuple class of a learner; "
            f"not {checks.shown(kind)}. Choose from: {', '.join(ALGORITHMS)}."
        )
    for stub in (learners.new_tables, learners.action_value, learners.update):
        if kind not in implementations[stub]:
            raise checks.GridnoiseError(
                f"{kind.__name__} does not implement {stub.__name__}. If the class was defined "
                "again, run its functions again too."
            )
    for field in kind._fields:
        if not isinstance(kind._field_defaults.get(field), int | float):
            raise checks.GridnoiseError(
                f"{kind.__name__}.{field} needs a default: a number, true or false."
            )
    return f"{kind.__module__}:{kind.__qualname__}", kind


def _type_of(kind: Any, field: str) -> type:
    """Return a setting's type: float if it is annotated so, or else the type of its default."""
    is_float = get_type_hints(kind).get(field) is float
    return float if is_float else type(kind._field_defaults[field])


def _checked(name: str, value: object, wanted: type, ranges: dict[str, tuple[float, float]]) -> Any:
    if wanted is bool:
        return checks.flag(name, value)
    check: Any = checks.integer if wanted is int else checks.number
    return check(name, value, *ranges.get(name, (-(10**9), 10**9)))

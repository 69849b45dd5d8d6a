"""Learners for the two-stage tasks: model-free, model-based, and the hybrid of Daw et al."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels import weights
from gridnoise_gym.kernels.dice import seeded_streams, uniform
from gridnoise_gym.kernels.hashing import absorb
from gridnoise_gym.kernels.jit import Array, Record, inline, kernel
from gridnoise_gym.kernels.learning import Tuning, explore, next_value, update
from gridnoise_gym.kernels.sampler import noisy_step, start_episode
from gridnoise_gym.learners.seeding import MAX_AGENTS, agent_seeds
from gridnoise_gym.learners.tabular_settings import TabularSettings
from gridnoise_gym.tasks.two_stage import FIRST_STAGE, MEANS, PHASE, STAGE, Trials, TwoStageTask

if TYPE_CHECKING:
    import pandas as pd

MODELS = ("true", "learned")
NO_CHOICE = -1
HYBRID_RANGES = {
    "beta1": (0, 30),
    "beta2": (0, 30),
    "alpha1": (0, 1),
    "alpha2": (0, 1),
    "eligibility": (0, 1),
    "perseveration": (-5, 5),
    "w": (0, 1),
}
SEPARATE_RANGES = (
    {"beta_mb": (0, 30), "beta_mf": (0, 30)}
    | {name: HYBRID_RANGES[name] for name in ("beta2", "alpha1", "alpha2", "eligibility")}
    | {"stickiness": (-10, 10)}
)
# The kernels take the parameters of both learners, in this order. Those that one lacks are 0.
PARAMETER_RANGES = HYBRID_RANGES | SEPARATE_RANGES
# `write_values` gives these values for each trial.
VALUES = (
    *("q_mb_0", "q_mb_1", "q_mf_0", "q_mf_1", "q2_0", "q2_1"),
    *("rpe1_mb", "rpe1_mf", "rpe2"),
)
TRIAL = np.dtype(
    [
        ("phase", "i1"),
        ("choice1", "i1"),
        ("state", "i1"),
        ("choice2", "i1"),
        ("better", "i1"),
        ("reward", "f8"),
    ],
    align=True,
)


@dataclass(frozen=True, kw_only=True)
class Hybrid:
    """The learner of Daw et al. (2011), with their median parameters. Values start at 0.

    Attributes:
        beta1: The inverse temperature of the first choice.
        beta2: The inverse temperature of the second choice.
        alpha1: The step size of the first stage's values.
        alpha2: The step size of the second stages' values.
        eligibility: Lambda: how much of the second error reaches the first stage.
        perseveration: The bonus for repeating the last first choice.
        w: The weight of the model-based values: 0 is model-free, and 1 model-based.
        model: The transition probabilities that it plans with: the `"true"` ones, noise included,
            or ones `"learned"` by counting transitions, with each count starting at 1.
    """

    beta1: float = 5.19
    beta2: float = 3.69
    alpha1: float = 0.54
    alpha2: float = 0.42
    eligibility: float = 0.57
    perseveration: float = 0.11
    w: float = 0.39
    model: str = "true"

    def __post_init__(self) -> None:
        checks.choice("model", self.model, MODELS)
        for name, (low, high) in HYBRID_RANGES.items():
            object.__setattr__(self, name, checks.number(name, getattr(self, name), low, high))


@dataclass(frozen=True, kw_only=True)
class SeparateWeights:
    """The hybrid with a weight for each kind of value, as in Decker et al. (2016).

    It learns as `Hybrid` does. Its default weights are those of `Hybrid()`, rounded.

    Attributes:
        beta_mb: The weight of the model-based values in the first choice.
        beta_mf: The weight of the model-free values in it.
        beta2: The inverse temperature of the second choice.
        alpha1: The step size of the first stage's values.
        alpha2: The step size of the second stages' values.
        eligibility: Lambda: how much of the second error reaches the first stage.
        stickiness: The bonus for repeating the last first choice, in log odds.
        model: The transition probabilities that it plans with, `"true"` or `"learned"`.
    """

    beta_mb: float = 2.0
    beta_mf: float = 3.2
    beta2: float = 3.69
    alpha1: float = 0.5
    alpha2: float = 0.5
    eligibility: float = 0.57
    stickiness: float = 0.57
    model: str = "true"

    def __post_init__(self) -> None:
        checks.choice("model", self.model, MODELS)
        for name, (low, high) in SEPARATE_RANGES.items():
            object.__setattr__(self, name, checks.number(name, getattr(self, name), low, high))


SoftmaxLearner = Hybrid | SeparateWeights


def parameters_of(learner: SoftmaxLearner) -> Array:
    """Return a two-stage learner's parameters as an array, with 0 for each that its model lacks.

    The order is that of `PARAMETER_RANGES`.
    """
    return np.array([getattr(learner, name, 0.0) for name in PARAMETER_RANGES])


@dataclass(frozen=True, kw_only=True)
class ModelFree:
    """The epsilon-greedy Q-learner of Li et al. Values start at 0.

    Attributes:
        step_size: The share of each error that an update corrects.
        discount: The weight of the next state's value.
        epsilon: The probability of taking either action at random.
        bootstrap: Whether a trial's last update bootstraps from the first state of the next trial.
    """

    step_size: float = 0.5
    discount: float = 0.1
    epsilon: float = 0.1
    bootstrap: bool = True

    def __post_init__(self) -> None:
        checks.flag("bootstrap", self.bootstrap)
        self._learner()

    def _learner(self) -> Tuning:
        shared = {name: getattr(self, name) for name in ("step_size", "discount", "epsilon")}
        return TabularSettings.from_arguments({"exploration": "epsilon_greedy", **shared}).tuning(2)


@dataclass(frozen=True, kw_only=True)
class ModelBased(ModelFree):
    """The planning counterpart of `ModelFree`, which values a first choice as `sum P * max Q`.

    `model` says whether it plans with the `"true"` transition probabilities or with `"learned"`
    ones.
    """

    model: str = "true"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("model", self.model, MODELS)


TwoStageLearner = SoftmaxLearner | ModelFree
LEARNERS: dict[str, type[TwoStageLearner]] = {
    "model_free": ModelFree,
    "model_based": ModelBased,
    "hybrid": Hybrid,
}


class TwoStageState(NamedTuple):
    """The settings and working arrays of any two-stage learner, as the compiled code takes them."""

    is_hybrid: bool
    parameters: Array  # the hybrid's, in the order of `PARAMETER_RANGES`
    learner: Tuning
    plans: bool
    bootstrap: bool
    learns_model: bool
    q: Array  # [stage, action]
    model: Array  # [first choice, second stage]: probabilities or counts
    truth: Array
    planned: Array  # [first choice]


@inline
def _plan(model: Array, best_a: float, best_b: float, action: int) -> float:
    """Average the values of the two second stages by how likely a first choice is to reach each."""
    total = model[action, 0] + model[action, 1]
    return float((model[action, 0] * best_a + model[action, 1] * best_b) / total)


@inline
def _planned_value(model: Array, q: Array, action: int) -> float:
    return _plan(model, max(q[1, 0], q[1, 1]), max(q[2, 0], q[2, 1]), action)


@inline
def _first_preference(parameters: Array, q: Array, model: Array, last: int) -> float:
    """Return the hybrid learner's log odds of choosing action 1 at the first stage."""
    beta1, perseveration, w = parameters[0], parameters[5], parameters[6]
    beta_mb, beta_mf, stickiness = parameters[7], parameters[8], parameters[9]
    planned = _planned_value(model, q, 1) - _planned_value(model, q, 0)
    repeat = (last == 1) - (last == 0)
    learned = q[0, 1] - q[0, 0]
    mixed = beta1 * (w * planned + (1 - w) * learned + perseveration * repeat)
    return float(mixed + (beta_mb * planned + beta_mf * learned + stickiness * repeat))


@inline
def _second_preference(parameters: Array, q: Array, stage: int) -> float:
    return float(parameters[1] * (q[stage, 1] - q[stage, 0]))


@inline
def _update_hybrid(parameters: Array, q: Array, trial: Record) -> None:
    alpha1, alpha2, eligibility = parameters[2], parameters[3], parameters[4]
    second = q[1 + trial.state, trial.choice2]
    error = trial.reward - second
    if trial.choice1 != NO_CHOICE:
        q[0, trial.choice1] += alpha1 * (second - q[0, trial.choice1] + eligibility * error)
    q[1 + trial.state, trial.choice2] += alpha2 * error


@inline
def _choose(agent: TwoStageState, stage: int, last: int, stream: Record) -> int:
    if agent.is_hybrid:
        if stage == FIRST_STAGE:
            odds = _first_preference(agent.parameters, agent.q, agent.model, last)
        else:
            odds = _second_preference(agent.parameters, agent.q, stage)
        return int(uniform(stream) * (1 + np.exp(-odds)) < 1)
    if stage == FIRST_STAGE and agent.plans:
        for action in range(2):
            agent.planned[action] = _planned_value(agent.model, agent.q, action)
        return explore(agent.learner, agent.planned, stream)
    return explore(agent.learner, agent.q[stage], stream)


@inline
def _update_q(
    agent: TwoStageState, stage: int, action: int, reward: float, after: int, ends: bool
) -> None:
    future = next_value(agent.learner, agent.q[after], 0, ends)
    update(agent.learner, agent.q[stage], action, reward, future)


@inline
def _set_true_model(rules: Trials, context: Record, truth: Array) -> None:
    """Fill `truth[first choice, second stage]` with the two-stage task's transitions under noise.

    Each row is proportional to the true chances of reaching the two second stages.
    """
    branches = weights.count_branches(context, 2)
    for action in range(2):
        key = weights.row_key(context, FIRST_STAGE, action)
        truth[action, action] = branches * rules.p_common
        truth[action, 1 - action] = branches * (1 - rules.p_common)
        for branch in range(branches * weights.can_jump(context, key)):
            target = weights.target_of(context, key, branch, 2)
            truth[action, target] += weights.weight(context, key, branch)
    if context.slip > 0.0:
        to_b = _plan(truth, 0.0, 1.0, 0), _plan(truth, 0.0, 1.0, 1)
        for action in range(2):
            truth[action, 1] = _with_slips(context, to_b[action], to_b[1 - action])
            truth[action, 0] = 1 - truth[action, 1]


@inline
def _with_slips(context: Record, chosen: float, other: float) -> float:
    """Return the expected value of a choice between two actions, given the value of each.

    It allows for a slip, by which the noise replaces the chosen action with a random one.
    """
    return float(chosen + context.slip / 2 * (other - chosen))


@inline
def _begin(rules: Trials, context: Record, agent: TwoStageState) -> None:
    _set_true_model(rules, context, agent.truth)
    for action in range(2):
        for second in range(2):
            agent.model[action, second] = 1.0 if agent.learns_model else agent.truth[action, second]
        for stage in range(3):
            agent.q[stage, action] = 0.0


@inline
def _better_choice(agent: TwoStageState, state: Array, context: Record) -> int:
    """Return the first choice that truly leads to more reward, or `NO_CHOICE` if they are equal."""
    means = state[MEANS:].view(np.float64)
    best_a = _with_slips(context, max(means[0], means[1]), min(means[0], means[1]))
    best_b = _with_slips(context, max(means[2], means[3]), min(means[2], means[3]))
    lead = _plan(agent.truth, best_a, best_b, 1) - _plan(agent.truth, best_a, best_b, 0)
    return NO_CHOICE if abs(lead) < 1e-12 else int(lead > 0)


@kernel
def _simulate(
    rules: Trials, state: Array, contexts: Array, streams: Array, agent: TwoStageState, out: Array
) -> None:
    for run in range(len(out)):
        context, world, choices, last = contexts[run], streams[run, 0], streams[run, 1], NO_CHOICE
        _begin(rules, context, agent)
        start_episode(rules, state, world)
        for number in range(out.shape[1]):
            trial = out[run, number]
            trial.phase, trial.choice1, trial.better = state[PHASE], NO_CHOICE, NO_CHOICE
            if state[STAGE] == FIRST_STAGE:
                trial.choice1 = last = _choose(agent, FIRST_STAGE, last, choices)
                trial.better = _better_choice(agent, state, context)
                noisy_step(rules, state, last, context, world, 2)
                agent.model[last, state[STAGE] - 1] += agent.learns_model
                if not agent.is_hybrid:
                    _update_q(agent, FIRST_STAGE, last, 0.0, state[STAGE], False)
            stage = state[STAGE]
            action = _choose(agent, stage, last, choices)
            trial.state, trial.choice2 = stage - 1, action
            trial.reward = noisy_step(rules, state, action, context, world, 2)[0]
            if agent.is_hybrid:
                _update_hybrid(agent.parameters, agent.q, trial)
            else:
                # A new phase is a new start: its first state does not follow from the last trial.
                after = stage if trial.phase == 2 else FIRST_STAGE
                _update_q(agent, stage, action, trial.reward, after, not agent.bootstrap)


@inline
def chosen_log_odds(parameters: Array, model: Array, trials: Array, q: Array, out: Array) -> None:
    """Replay one person's trials through the hybrid learner, to get the log odds of each choice.

    `trials` holds `TRIAL` records. `out` receives two numbers for each trial, one for each stage.
    """
    last = NO_CHOICE
    for stage in range(3):
        q[stage, 0] = q[stage, 1] = 0.0
    for number in range(len(trials)):
        trial = trials[number]
        first = _first_preference(parameters, q, model, last)
        second = _second_preference(parameters, q, 1 + trial.state)
        out[2 * number] = first * (2 * trial.choice1 - 1)
        out[2 * number + 1] = second * (2 * trial.choice2 - 1)
        _update_hybrid(parameters, q, trial)
        last = trial.choice1


@kernel
def write_values(
    parameters: Array, model: Array, trials: Array, q: Array, values: Array, odds: Array
) -> None:
    """Replay one person's trials through the hybrid learner, and record what it computes.

    `values[trial]` receives the model-based, model-free and second-stage action values, and three
    prediction errors. `odds` receives the log odds of the two choices of each trial.
    """
    chosen_log_odds(parameters, model, trials, q, odds)
    for stage in range(3):
        q[stage, 0] = q[stage, 1] = 0.0
    for number in range(len(trials)):
        trial, row = trials[number], values[number]
        for action in range(2):
            row[action] = _planned_value(model, q, action)
            row[2 + action] = q[0, action]
            row[4 + action] = q[1 + trial.state, action]
        second = q[1 + trial.state, trial.choice2]
        row[6] = second - row[trial.choice1]
        row[7] = second - q[0, trial.choice1]
        row[8] = trial.reward - second
        _update_hybrid(parameters, q, trial)


def run_trials(
    env: gym.Env[Any, Any], learner: TwoStageLearner, seeds: Array, own_noise: bool = True
) -> Array:
    """Simulate a two-stage learner once for each seed, and return `TRIAL` records by `[run,
    trial]`.

    Each run meets the rewards and transitions that the env gives after a reset with its seed.
    """
    problem = Problem.of(env, "A two-stage learner")
    task, context, limit = problem.task, problem.noise, problem.time_limit
    if not isinstance(task, TwoStageTask) or limit is not None:
        raise checks.GridnoiseError(
            "A two-stage learner needs a two-stage env, with no time limit."
        )
    if not isinstance(learner, TwoStageLearner):
        raise checks.GridnoiseError(
            "learner must be a ModelFree, ModelBased, Hybrid or SeparateWeights, "
            f"not {checks.shown(learner)}."
        )
    if isinstance(learner, SoftmaxLearner):
        hybrid, q_learner = learner, ModelFree()
    else:
        hybrid, q_learner = Hybrid(), learner
    agent = TwoStageState(
        is_hybrid=hybrid is learner,
        parameters=parameters_of(hybrid),
        learner=q_learner._learner(),
        plans=isinstance(learner, ModelBased),
        bootstrap=bool(q_learner.bootstrap),
        learns_model=getattr(learner, "model", None) == "learned",
        q=np.empty((3, 2)),
        model=np.empty((2, 2)),
        truth=np.empty((2, 2)),
        planned=np.empty(2),
    )
    contexts = weights.pack([context]).repeat(len(seeds))
    if checks.flag("own_noise", own_noise):
        contexts["noise_seed"] ^= seeds
    weights.derive(contexts)
    streams = seeded_streams(seeds.tolist()).repeat(2).reshape(-1, 2)
    streams["counter"][:, 1] = absorb(~streams["counter"][:, 0], 0 * seeds)
    out = np.zeros((len(seeds), task.rules.phase_ends[2]), TRIAL)
    _simulate(task.rules, task.blank_state(), contexts, streams, agent, out)
    return out


def simulate_two_stage(
    env: gym.Env[Any, Any],
    learner: TwoStageLearner,
    agents: int = 1,
    *,
    seed: int = 0,
    own_noise: bool = True,
) -> "pd.DataFrame":
    """Simulate learners in a two-stage env, and return a data frame of their trials.

    The frame has the form that `analyze_two_stage` reads.

    Its columns are `subject`, `trial`, `phase`, `choice1`, `state`, `choice2`, `reward`, `common`,
    and `better`: the first choice that truly led to more. Choices and states count from 0, and -1
    is none. `seed` and `own_noise` are as for `Population`.
    """
    import pandas as pd

    seeds = agent_seeds(seed, range(checks.integer("agents", agents, 1, MAX_AGENTS)))
    trials = run_trials(env, learner, seeds, own_noise)
    subject, trial = np.indices(trials.shape).reshape(2, -1)
    columns = {name: trials[name].ravel() for name in TRIAL.names or ()}
    return pd.DataFrame({"subject": subject, "trial": trial} | columns).assign(
        common=lambda frame: (frame["choice1"] == frame["state"]).astype(int)
    )

# The public names. `__init__.py` reads this file, and imports each when it is first used.

from .core.checks import (
    GridnoiseError as GridnoiseError,
    LayoutError as LayoutError,
    LayoutWarning as LayoutWarning,
    MissingExtraError as MissingExtraError,
    TooLargeError as TooLargeError,
)
from .core.version import __version__ as __version__
from .envs import NoisyEnv as NoisyEnv, NoisyVectorEnv as NoisyVectorEnv
from .envs.checking import check_task as check_task
from .envs.foreign import add_noise as add_noise, from_arrays as from_arrays
from .envs.optima import optimal_returns as optimal_returns
from .envs.oracle import Oracle as Oracle, VectorOracle as VectorOracle
from .envs.replay import BoardReplay as BoardReplay
from .envs.selectors import (
    ContextRanges as ContextRanges,
    ContextSchedule as ContextSchedule,
    ContextSet as ContextSet,
)
from .envs.splits import context_split as context_split
from .envs.wrappers import (
    SelectContext as SelectContext,
    VectorSelectContext as VectorSelectContext,
)
from .learners.population import Population as Population
from .learners.tabular_agents import (
    QLearning as QLearning,
    RandomAgent as RandomAgent,
    Sarsa as Sarsa,
    TabularAgent as TabularAgent,
)
from .mdp.distances import (
    distance as distance,
    find_level as find_level,
    nominal_jump_probability as nominal_jump_probability,
)
from .mdp.evaluating import greedy_policy as greedy_policy
from .mdp.model import MDP as MDP
from .mdp.transfer import transfer_regret as transfer_regret
from .noise import Noise as Noise
from .registry import env_ids as env_ids, register_task as register_task
from .report.review import review as review
from .scoring.agent_policies import policy_of as policy_of
from .scoring.boards import score_on_boards as score_on_boards
from .scoring.splits import board_split as board_split
from .suites.benchmark.experiment import benchmark_scores as benchmark_scores
from .suites.dsf.agents import DSFController as DSFController, anytime_score as anytime_score
from .suites.dsf.analysis import analyze_dsf as analyze_dsf
from .suites.dsf.fitting import fit_dsf_learner as fit_dsf_learner
from .suites.dsf.instances import DSFInstanceLearner as DSFInstanceLearner
from .suites.eaters.agents import Eater as Eater
from .suites.eaters.memory import EpisodicMemory as EpisodicMemory, activation as activation
from .suites.loca.regret import LoCASchedule as LoCASchedule, loca_regret as loca_regret
from .suites.two_stage.agents import (
    Hybrid as Hybrid,
    ModelBased as ModelBased,
    ModelFree as ModelFree,
    SeparateWeights as SeparateWeights,
    simulate_two_stage as simulate_two_stage,
)
from .suites.two_stage.analysis import (
    analyze_two_stage as analyze_two_stage,
    two_stage_log_likelihood as two_stage_log_likelihood,
    two_stage_trial_values as two_stage_trial_values,
)
from .tasks.pacman.mazes import maze as maze

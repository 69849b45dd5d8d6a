"""The one function that scores a policy: exactly if a table can hold it, and else by sampling."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError, TooLargeError
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import as_they_end, check_stop
from gridnoise_gym.mdp.sweeps import sweeps_count_as
from gridnoise_gym.mdp.transfer import lead_over_random
from gridnoise_gym.scoring.agent_policies import CHECKS
from gridnoise_gym.scoring.episodes import Actor, Evaluator, Turn
from gridnoise_gym.scoring.policies import NoTableError, Policy, PolicyRows, ask_policy
from gridnoise_gym.scoring.traces import Trace, Tracer
from gridnoise_gym.tasks.outcomes import playable

# Gets a problem's place in the list, the problem, the policy's table or episodes there, and
# whether the optimum keeps to legal actions.
Examiner = Callable[[int, Problem, PolicyRows | Trace, bool], object]


class Scores(NamedTuple):
    """How one policy does in some problems. Each array has a number for each problem.

    Attributes:
        returns: Its expected return, or the mean of sampled episodes.
        std_errors: The standard error of that return, which is 0 if it is exact.
        win_probabilities: How often it wins, if that was asked for.
        optimal: The optimal return.
        random: The return of random play.
        is_exact: Whether the returns come from the solver, and not from episodes.
        takes_blocked_moves: Whether the policy may take a blocked move in any of the problems.
        masked: Whether `optimal` and `random` keep to legal actions.
    """

    returns: Array
    std_errors: Array
    win_probabilities: Array
    optimal: Array
    random: Array
    is_exact: bool
    takes_blocked_moves: bool
    masked: bool

    @property
    def regrets(self) -> Array:
        """The optimal return minus the policy's return, in each of the scored problems."""
        regrets = np.asarray(self.optimal - self.returns)
        can_beat_optimum = not self.is_exact or (self.masked and self.takes_blocked_moves)
        return regrets if can_beat_optimum else regrets.clip(min=0)  # The rest is rounding.

    @property
    def scores(self) -> Array:
        """The returns on a scale of 0 for random and 1 for optimal play; NaN if those are equal."""
        leads = np.array([*map(lead_over_random, self.optimal, self.random)])
        return np.asarray((self.returns - self.random) / leads)


class _Outcome(NamedTuple):
    """A policy's figures in one problem, as `Scores` describes them."""

    mean_return: float = np.nan
    std_error: float = np.nan
    win_probability: float = np.nan


class _Answer(NamedTuple):
    """What a policy has told us about the problem at one `place` of a list.

    Attributes:
        found: Its table there, or else the outcome of its episodes.
        has_blocked: Whether it has taken a blocked move here or in any earlier problem.
        trace: The steps of its episodes, if those were recorded.
    """

    place: int
    problem: Problem
    found: PolicyRows | _Outcome
    has_blocked: bool
    trace: Trace | None = None


def score(
    policy: Policy,
    problems: Sequence[Problem],
    *,
    masked: bool | None = None,
    discount: float = 1.0,
    exact: bool = True,
    with_wins: bool = False,
    observe: Sequence[str] = (),
    episodes: int = 0,
    seed: int = 0,
    workers: int = 1,
    stop: Array | None = None,
    advance: Callable[[float], object] = lambda count: None,
    examine: Examiner | None = None,
) -> Scores:
    """Find a policy's return in each problem, beside the optimal and the random one.

    If one table fails to describe the policy in any problem, it is sampled in all of them.

    Args:
        policy: It is asked only on the calling thread.
        problems: With `exact`, their states must fit the solver.
        masked: Whether the optimal and the random policy keep to legal actions. With None they
            do so unless the policy itself takes blocked moves, so that it cannot beat the optimum.
        discount: The weight of each later step's reward.
        exact: Whether to try for a table at all. Without it, a problem may be too large for the
            solver, and its optimal and random returns are then NaN.
        with_wins: Whether to solve for the probability of a win too.
        observe: The fields of the context that the policy sees beside its observations.
        episodes: How many to play in each problem if there is no table. With 0, the return is NaN.
        seed: The seed of those episodes.
        workers: The threads that solve problems while the policy is asked about later ones.
        stop: An array of one boolean. If another thread sets it, this ends with `Stopped`.
        advance: Called, from any thread, with the share of a problem that has just been solved.
        examine: Called, from any thread, with what the policy does in each problem. If a table
            fails later, it is called again with episodes.
    """
    flag = np.zeros(1, bool) if stop is None else stop
    outcomes, bounds = np.empty((len(problems), 3)), np.empty((len(problems), 2))
    had_blocked: dict[int, bool] = {}  # for each place that is done, as in `_Answer`

    n_threads = problems[0].threads_that_fit(workers)

    def is_masked(has_blocked: bool) -> bool:
        return not has_blocked if masked is None else masked

    def find_bounds(place: int, problem: Problem, has_blocked: bool) -> None:
        bounds[place] = np.nan
        with contextlib.nullcontext() if exact else contextlib.suppress(TooLargeError):
            problem.mdp().stop = flag
            options = is_masked(has_blocked), discount
            bounds[place] = problem.optimal_return(*options), problem.random_return(*options)

    def solve(answer: _Answer) -> None:
        place, problem, found, has_blocked, trace = answer
        progress = 0 if place in had_blocked else 1  # A problem that is solved again counts once.
        with sweeps_count_as(advance, progress, n_solves=3 + with_wins + 4 * bool(examine)):
            find_bounds(place, problem, has_blocked)
            if examine and (play := found if isinstance(found, PolicyRows) else trace):
                examine(place, problem, play, is_masked(has_blocked))
            if isinstance(found, PolicyRows):
                found = _exact_outcome(found, problem, discount, with_wins)
        outcomes[place], had_blocked[place] = found, has_blocked

    def cancel() -> None:
        if stop is None:  # The caller's flag is not ours to set.
            flag.fill(True)

    def solve_all(answers: Iterator[_Answer]) -> None:
        if n_threads == 1:  # Waking another thread for each problem would only cost time.
            for answer in answers:
                solve(answer)
            return
        with contextlib.closing(as_they_end(solve, answers, n_threads, cancel)) as ended:
            for _ in ended:
                pass

    asker = _Survey(policy, problems, observe, flag, has_tables=exact)
    solve_all(asker.tables())
    if not asker.has_tables:
        solve_all(asker.samples(episodes, seed, discount, is_traced=bool(examine)))
    is_blocked = any(had_blocked.values())
    for place, has_blocked in had_blocked.items():  # All problems share one kind of optimum.
        if is_masked(has_blocked) != is_masked(is_blocked):
            find_bounds(place, problems[place], is_blocked)
    (returns, errors, wins), (optimal, random) = outcomes.T, bounds.T
    return Scores(
        returns, errors, wins, optimal, random, asker.has_tables, is_blocked, is_masked(is_blocked)
    )


@dataclass
class _Survey:
    """Asks a policy about each problem in turn. `has_tables` turns false if a table fails."""

    policy: Policy
    problems: Sequence[Problem]
    observe: Sequence[str]
    stop: Array
    has_tables: bool

    def tables(self) -> Iterator[_Answer]:
        """Ask the policy what it does in each problem's reachable states, and yield its answers.

        Stop at the first problem where no table can describe the policy, as when it has a memory.
        """
        has_blocked, n_checks = False, math.ceil(CHECKS / len(self.problems))
        for place, problem in enumerate(self.problems if self.has_tables else ()):
            check_stop(self.stop)
            problem.mdp().stop = self.stop
            try:
                checks = range(place * n_checks, (place + 1) * n_checks)
                rows = ask_policy(self.policy, problem, self.observe, checks)
            except NoTableError:
                self.has_tables = False
                return
            has_blocked = has_blocked or rows.takes_blocked_moves
            yield _Answer(place, problem, rows, has_blocked)

    def samples(
        self, episodes: int, seed: int, discount: float, is_traced: bool
    ) -> Iterator[_Answer]:
        """Let the policy play `episodes` episodes in each problem, and yield its results."""
        has_blocked = False

        def watched(actor: Actor, turn: Turn) -> Array:
            nonlocal has_blocked
            actions = actor(turn)
            has_blocked |= not playable(np.asarray(turn.masks))[turn.playing, actions].all()
            return actions

        for place, problem in enumerate(self.problems):
            outcome, trace = _Outcome(), None
            if episodes:
                if problem.time_limit is None and is_traced:
                    raise GridnoiseError(
                        f"{problem.user} must play episodes of this agent, and without a time "
                        "limit they might never end. Give the env max_episode_steps."
                    )
                tracer = Tracer(problem, episodes, self.observe) if is_traced else None
                evaluator = tracer or Evaluator(problem, [{}], episodes, list(self.observe))
                actor = functools.partial(watched, self.policy.actor(seed))
                returns, wins = np.zeros((2, episodes))
                first_seed = seed + (problem.board or 0) * episodes
                for age, step in enumerate(evaluator.steps(actor, first_seed, self.stop)):
                    returns[step.playing] += discount**age * step.rewards
                    wins[step.playing] = step.won
                error = returns.std(ddof=1) / math.sqrt(episodes) if episodes > 1 else np.nan
                outcome = _Outcome(returns.mean(), error, wins.mean())
                trace = tracer.trace if tracer else None
            yield _Answer(place, problem, outcome, has_blocked, trace)


def _exact_outcome(
    table: PolicyRows, problem: Problem, discount: float, with_wins: bool
) -> _Outcome:
    """Compute the exact return of a policy's table and, if asked, its probability of a win."""
    if table.is_random and not with_wins:  # A tabular agent plays so on a board that it never saw.
        return _Outcome(problem.random_return(True, discount), 0.0)
    found = problem.mdp().evaluate_reachable(table.rows, table.keeps_legal, discount=discount)
    value = problem.random_return(True, discount) if table.is_random else found.value
    return _Outcome(value, 0.0, found.win_probability if with_wins else np.nan)

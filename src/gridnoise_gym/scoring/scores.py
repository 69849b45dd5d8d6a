"""The one function that scores a policy: exactly if a table can hold it, and else by sampling."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import as_they_end, check_stop
from gridnoise_gym.mdp.evaluating import greedy_policy
from gridnoise_gym.mdp.model import MDP
from gridnoise_gym.mdp.transfer import lead_over_random, regret_of
from gridnoise_gym.scoring.agent_policies import CHECKS
from gridnoise_gym.scoring.episodes import Actor, Evaluator, Turn
from gridnoise_gym.scoring.policies import NoTableError, Policy, States, takes_blocked_moves
from gridnoise_gym.tasks.outcomes import playable


class Scores(NamedTuple):
    """How one policy does in some problems.

    Attributes:
        returns: Its expected return in each problem, or the mean of sampled episodes.
        optimal: The optimal return in each.
        random: The return of random play in each.
        is_exact: Whether the returns come from the solver, and not from episodes.
        takes_blocked_moves: Whether the policy may take a blocked move in any of the problems.
        masked: Whether `optimal` and `random` keep to legal actions.
    """

    returns: Array
    optimal: Array
    random: Array
    is_exact: bool
    takes_blocked_moves: bool
    masked: bool

    @property
    def regrets(self) -> Array:
        """What the policy loses against the optimum in each problem."""
        return np.array([*map(regret_of, self.optimal, self.returns)])

    @property
    def scores(self) -> Array:
        """The returns on a scale of 0 for random and 1 for optimal play; NaN if those are equal."""
        leads = np.array([*map(lead_over_random, self.optimal, self.random)])
        return np.asarray((self.returns - self.random) / leads)


class _Answer(NamedTuple):
    """What a policy has told us about the problem at one `place` of a list.

    Attributes:
        table: Its actions or probabilities there, if it has a table.
        mean_return: Otherwise the mean return of its episodes.
        has_blocked: Whether it has taken a blocked move here or in any earlier problem.
    """

    place: int
    problem: Problem
    table: Array | None
    mean_return: float
    has_blocked: bool


def score(
    policy: Policy,
    problems: Sequence[Problem],
    *,
    masked: bool | None = None,
    observe: Sequence[str] = (),
    episodes: int = 0,
    seed: int = 0,
    workers: int = 1,
    stop: Array | None = None,
    advance: Callable[[float], object] = lambda count: None,
) -> Scores:
    """Find a policy's return in each problem, beside the optimal and the random one.

    If one table fails to describe the policy in any problem, it is sampled in all of them.

    Args:
        policy: It is asked only on the calling thread.
        problems: Their states must fit the solver.
        masked: Whether the optimal and the random policy keep to legal actions. With None they
            do so unless the policy itself takes blocked moves, so that it cannot beat the optimum.
        observe: The fields of the context that the policy sees beside its observations.
        episodes: How many to play in each problem if there is no table. With 0, the return is NaN.
        seed: The seed of those episodes.
        workers: The threads that solve problems while the policy is asked about later ones.
        stop: An array of one boolean. If another thread sets it, this ends with `Stopped`.
        advance: Called with the number of problems that have just been finished.
    """
    flag = np.zeros(1, bool) if stop is None else stop
    returns, optimal, random = np.empty((3, len(problems)))
    had_blocked: dict[int, bool] = {}  # for each place that is done, as in `_Answer`

    def is_masked(has_blocked: bool) -> bool:
        return not has_blocked if masked is None else masked

    def find_bounds(place: int, problem: Problem, has_blocked: bool) -> None:
        optimal[place] = problem.optimal_return(is_masked(has_blocked))
        random[place] = problem.random_return(is_masked(has_blocked))

    def solve(answer: _Answer) -> None:
        place, problem, table, mean_return, has_blocked = answer
        find_bounds(place, problem, has_blocked)
        returns[place] = mean_return if table is None else _exact_return(table, problem)

    def cancel() -> None:
        if stop is None:  # The caller's flag is not ours to set.
            flag.fill(True)

    def solve_all(answers: Iterator[_Answer]) -> None:
        ended = as_they_end(solve, answers, workers, cancel)
        with contextlib.closing(ended):
            for answer, _ in ended:
                advance(answer.place not in had_blocked)
                had_blocked[answer.place] = answer.has_blocked

    tables = _Tables(policy, problems, observe, flag)
    solve_all(iter(tables))
    if not tables.are_right:
        solve_all(_samples(policy, problems, observe, episodes, seed, flag))
    is_blocked = any(had_blocked.values())
    for place, has_blocked in had_blocked.items():  # All problems share one kind of optimum.
        if is_masked(has_blocked) != is_masked(is_blocked):
            find_bounds(place, problems[place], is_blocked)
    return Scores(returns, optimal, random, tables.are_right, is_blocked, is_masked(is_blocked))


@dataclass
class _Tables:
    """A policy's checked table for each problem in turn, up to the first that fails its check."""

    policy: Policy
    problems: Sequence[Problem]
    observe: Sequence[str]
    stop: Array
    are_right: bool = True

    def __iter__(self) -> Iterator[_Answer]:
        has_blocked = False
        for place, problem in enumerate(self.problems):
            mdp = _stoppable_mdp(problem, self.stop)
            states = States(problem, np.flatnonzero(~mdp.terminal), self.observe)
            try:
                table = self.policy.table(states)
                self.policy.check_table(states, table, math.ceil(CHECKS / len(self.problems)))
            except NoTableError:
                self.are_right = False
                return
            has_blocked = has_blocked or takes_blocked_moves(table, mdp)
            yield _Answer(place, problem, table, np.nan, has_blocked)


def _samples(
    policy: Policy,
    problems: Sequence[Problem],
    observe: Sequence[str],
    episodes: int,
    seed: int,
    stop: Array,
) -> Iterator[_Answer]:
    """Yield a policy's mean return over some episodes in each problem."""
    has_blocked = False

    def watched(actor: Actor, turn: Turn) -> Array:
        nonlocal has_blocked
        actions = actor(turn)
        has_blocked |= not playable(np.asarray(turn.masks))[turn.playing, actions].all()
        return actions

    for place, problem in enumerate(problems):
        _stoppable_mdp(problem, stop)
        returns = np.array(np.nan)
        if episodes:
            evaluator = Evaluator(problem, [{}], episodes, list(observe))
            actor = functools.partial(watched, policy.actor(seed))
            returns = evaluator.play(actor, seed + (problem.board or 0) * episodes, stop)
        yield _Answer(place, problem, None, float(returns.mean()), has_blocked)


def _stoppable_mdp(problem: Problem, stop: Array) -> MDP:
    """Return a problem's MDP, whose work ends when `stop` is set."""
    check_stop(stop)
    mdp = problem.mdp()
    mdp.stop = stop
    return mdp


def _exact_return(table: Array, problem: Problem) -> float:
    """Return the expected return of a table in a problem."""
    mdp = problem.mdp()
    if table.shape == mdp.action_mask.shape:
        # A tabular agent plays at random on a board that it never saw, and that return is known.
        playing = ~mdp.terminal
        if np.array_equal(table[playing], greedy_policy(playable(mdp.action_mask[playing]))):
            return problem.random_return()
    return mdp.evaluate(table).value

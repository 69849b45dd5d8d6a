"""Splitting the regret on one board over its states, from a policy's table or from its episodes.

A move's *gap* is the optimal value of its state minus that of the move, both without the time
limit. Along an episode the values cancel, so in expectation the gaps add up to the regret, apart
from two effects of the limit: the value that is left where an episode is cut off, and what the
limit takes from the optimum itself.
"""

from typing import NamedTuple

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.sweeps import UnsettledError
from gridnoise_gym.scoring.policies import PolicyRows
from gridnoise_gym.scoring.traces import Trace


class Graded(NamedTuple):
    """One board's part of a review.

    Attributes:
        states: The indices of the states that the agent reaches, in rising order.
        columns: The columns of `Review.states` for those, apart from the task's own fields.
        totals: The columns that a review adds to the board's score.
        masked: Whether the optimal values keep to legal actions.
    """

    states: Array
    columns: dict[str, Array]
    totals: dict[str, float]
    masked: bool


class _Estimate(NamedTuple):
    """A figure, or one for each state, with its standard error. That is 0 if it is exact."""

    mean: Array | float
    error: Array | float = 0.0


class Grader:
    """The optimal values of one board without its time limit, by which moves are graded.

    Attributes:
        problem: The board, with its noise and its time limit.
        discount: The weight of each later step's reward.
        states: The indices of the states in which an episode can act, in rising order.
        values: The optimal value of each of them.
        gaps: The gap of each `[state, action]`. It is infinite for a move that `masked` forbids.
    """

    def __init__(self, problem: Problem, masked: bool, discount: float) -> None:
        self.problem, self._masked, self.discount = problem, masked, discount
        self.states = problem.mdp().reachable(masked)
        try:
            q = problem.mdp().reachable_q(masked, discount)
        except UnsettledError:
            where = "in this game" if problem.board is None else f"on board {problem.board}"
            raise GridnoiseError(
                f"{problem.user} grades each move by the optimal values without a time limit, and "
                f"{where} those do not exist, because some episodes need never end. Give a "
                "discount, such as 0.99."
            ) from None
        self.values = q.max(axis=1)
        self.gaps = self.values[:, None] - q

    def places_of(self, indices: Array) -> tuple[Array, Array]:
        """Return the position of each state in `states`, and whether it is there at all."""
        places = np.searchsorted(self.states, indices).clip(max=len(self.states) - 1)
        return places, self.states[places] == indices

    def gaps_of(self, trace: Trace) -> Array:
        """Return the gap of each step. It is infinite where `masked` leaves it undefined."""
        places, is_known = self.places_of(trace.states)
        return np.where(is_known, self.gaps[places, trace.actions], np.inf)

    def grade(self, play: PolicyRows | Trace) -> Graded:
        """Split the regret of a policy's table, or of its episodes, over the board's states."""
        return self._grade_table(play) if isinstance(play, PolicyRows) else self._grade_trace(play)

    def _grade_table(self, table: PolicyRows) -> Graded:
        mdp, rows, keeps_legal = self.problem.mdp(), table.rows, table.keeps_legal
        if self._masked and not keeps_legal:
            if table.takes_blocked_moves:
                raise self._blocked_moves()
            # What such a table gives to blocked moves is only the rounding of its mask.
            rows = rows[np.searchsorted(mdp.reachable(False), self.states)] * mdp.reachable_legal()
            rows, keeps_legal = rows / rows.sum(axis=1, keepdims=True), True
        states = mdp.reachable(keeps_legal)
        evaluation = mdp.evaluate_reachable(rows, keeps_legal, self.discount)
        course, places = evaluation.course_in(states), self.places_of(states)[0]
        is_reached = course.visits > 0
        visits, rows = course.visits[is_reached], rows[is_reached]
        gaps = (rows * np.where(rows > 0, self.gaps[places[is_reached]], 0)).sum(axis=1)
        at_limit = course.last_weight * course.left @ self.values[places] - self._lost_by_optimum()
        figures = {
            "visits": _Estimate(visits),
            "value": _Estimate(evaluation.values_in(states)[is_reached]),
            "gap": _Estimate(gaps),
            "regret": _Estimate(visits * gaps),
        }
        totals = _Estimate(at_limit), _Estimate(visits @ gaps + at_limit), course.left.sum()
        return self._graded(places[is_reached], rows, figures, *totals)

    def _grade_trace(self, trace: Trace) -> Graded:
        gaps, weights = self.gaps_of(trace), self.discount**trace.ages
        if np.isinf(gaps).any():
            raise self._blocked_moves()
        n_episodes = int(trace.episodes.max()) + 1
        last_steps = np.zeros(n_episodes, np.int64)
        np.maximum.at(last_steps, trace.episodes, np.arange(len(gaps)))
        last_places, is_cut = self.places_of(trace.next_states[last_steps])
        left = is_cut * self.discount * weights[last_steps] * self.values[last_places]
        at_limit = left - self._lost_by_optimum()
        whole = np.bincount(trace.episodes, weights * gaps) + at_limit

        counts = weights > 0  # A low discount rounds late steps to nothing.
        places, rows = np.unique(self.places_of(trace.states[counts])[0], return_inverse=True)
        tally = _Tally(rows, trace.episodes[counts], weights[counts], n_episodes)
        choices = np.zeros((len(places), self.gaps.shape[1]))
        np.add.at(choices, (rows, trace.actions[counts]), weights[counts])
        figures = {
            "visits": tally.per_episode(np.ones(len(rows))),
            "value": tally.per_visit(_returns_after(trace, self.discount)[counts]),
            "gap": tally.per_visit(gaps[counts]),
            "regret": tally.per_episode(gaps[counts]),
        }
        choices /= choices.sum(axis=1, keepdims=True)
        return self._graded(places, choices, figures, _mean(at_limit), _mean(whole), is_cut.mean())

    def _graded(
        self,
        places: Array,
        choices: Array,
        figures: dict[str, _Estimate],
        at_limit: _Estimate,
        whole: _Estimate,
        limit_probability: float,
    ) -> Graded:
        """Gather a board's figures. `choices` are the agent's probabilities `[row, action]`."""
        gaps, rows = np.where(choices > 0, self.gaps[places], 0), np.arange(len(places))
        costs = choices * gaps
        actions = np.where(costs.any(axis=1), costs.argmax(axis=1), choices.argmax(axis=1))
        columns = {
            "visits": figures["visits"].mean,
            "optimal_value": self.values[places],
            **{name: figures[name].mean for name in ("value", "gap", "regret")},
            "action": actions,
            "action_probability": choices[rows, actions],
            "action_gap": gaps[rows, actions],
            "best_action": self.gaps[places].argmin(axis=1),
            **{f"{name}_std_error": each.error for name, each in figures.items()},
        }
        totals = {
            "regret_at_limit": float(at_limit.mean),
            "limit_probability": float(limit_probability),
            "regret_from_gaps": float(whole.mean),
            "at_limit_std_error": float(at_limit.error),
            "from_gaps_std_error": float(whole.error),
        }
        full = {name: np.broadcast_to(each, len(places)) for name, each in columns.items()}
        return Graded(self.states[places], full, totals, self._masked)

    def _lost_by_optimum(self) -> float:
        """Return how much more the optimum would earn without the time limit."""
        unlimited = self.problem.mdp().reachable_start(self._masked) @ self.values
        return float(unlimited - self.problem.optimal_return(self._masked, self.discount))

    def _blocked_moves(self) -> GridnoiseError:
        return GridnoiseError(
            "The agent takes blocked moves, and with masked=True those have no gap. Leave masked "
            "out, or pass masked=False."
        )


class _Tally:
    """Averages over the steps that episodes take from each state.

    Steps of one episode depend on each other, so the standard errors count whole episodes.

    Args:
        rows: The number of each step's state, from 0 with none left out.
        episodes: The number of each step's episode.
        weights: The discount's weight of each step.
        n_episodes: How many were played.
    """

    def __init__(self, rows: Array, episodes: Array, weights: Array, n_episodes: int) -> None:
        # A group is all the steps that one episode takes from one state.
        groups, self._group_of_step = np.unique(rows * n_episodes + episodes, return_inverse=True)
        self._row_of_group, self._weights, self._n = groups // n_episodes, weights, n_episodes
        self._n_visitors = np.bincount(self._row_of_group)  # the episodes that reach each state

    def per_episode(self, by_step: Array) -> _Estimate:
        """Return for each state the mean, over all episodes, of an episode's sum there."""
        sums = np.bincount(self._group_of_step, self._weights * by_step)
        means = self._by_state(sums) / self._n
        squares = self._by_state((sums - means[self._row_of_group]) ** 2)
        squares += (self._n - self._n_visitors) * means**2
        return _Estimate(means, np.sqrt(squares / (self._n - 1) / self._n))

    def per_visit(self, by_step: Array) -> _Estimate:
        """Return the mean over the visits to each state. One episode alone gives no error."""
        sums = np.bincount(self._group_of_step, self._weights * by_step)
        visits = np.bincount(self._group_of_step, self._weights)
        totals, n = self._by_state(visits), self._n_visitors
        means = self._by_state(sums) / totals
        residuals = (sums - means[self._row_of_group] * visits) / totals[self._row_of_group]
        correction = n / np.where(n > 1, n - 1, np.nan)
        return _Estimate(means, np.sqrt(self._by_state(residuals**2) * correction))

    def _by_state(self, by_group: Array) -> Array:
        return np.bincount(self._row_of_group, by_group)


def _mean(by_episode: Array) -> _Estimate:
    return _Estimate(by_episode.mean(), by_episode.std(ddof=1) / np.sqrt(len(by_episode)))


def _returns_after(trace: Trace, discount: float) -> Array:
    """Return the discounted sum of the rewards from each step to the end of its episode."""
    returns, later = np.empty(len(trace.ages)), np.zeros(trace.episodes.max() + 1)
    by_age = np.split(np.arange(len(returns)), np.flatnonzero(np.diff(trace.ages)) + 1)
    for steps in reversed(by_age):
        episodes = trace.episodes[steps]
        returns[steps] = later[episodes] = trace.rewards[steps] + discount * later[episodes]
    return returns

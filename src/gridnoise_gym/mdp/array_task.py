"""A task made from a user's transition tables, for `add_noise` and `from_arrays`."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.dice import ROLLS, cumulative
from gridnoise_gym.kernels.interface import LOST, PLAYING, WON
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.table import Table
from gridnoise_gym.mdp import transitions
from gridnoise_gym.mdp.tables import TableTask
from gridnoise_gym.mdp.transitions import Transitions
from gridnoise_gym.tasks import drawing
from gridnoise_gym.tasks.drawing import Canvas, Colour


def _interval_ends(probabilities: Array, firsts: Array) -> Array:
    """Turn the probabilities of each state-action pair's outcomes into cumulative integers.

    `firsts` says where each pair's outcomes begin. Each pair's integers end at `ROLLS`, the number
    of values that a step's random number can take.
    """
    ends = np.empty(len(probabilities), np.int64)
    counts = np.diff(firsts)
    for count in np.unique(counts):
        places = firsts[:-1][counts == count, None] + np.arange(count)
        ends[places] = np.rint(cumulative(probabilities[places]) * ROLLS)
    return ends


def _jump_rewards(given: object, n_states: int, replaced: Array) -> Array:
    """Check a user's `jump_rewards`, and return the reward of a jump into each state.

    An added terminal state pays the highest reward of the states that it `replaced`.
    """
    rewards = np.broadcast_to(transitions.numbers("jump_rewards", given, (), (n_states,)), n_states)
    if not np.isfinite(rewards).all():
        raise GridnoiseError(
            f"jump_rewards of state {np.isfinite(rewards).argmin()} is not finite."
        )
    return np.append(rewards, rewards[replaced].max() if len(replaced) else [])


def _unequal_rewards(steps: Transitions, highest: Array) -> str | None:
    """Explain why no reward can stand for a jump, if steps into one state pay different amounts."""
    differs = ~np.isclose(steps.rewards, highest[steps.successors])
    if not differs.any():
        return None
    first = differs.argmax()
    target = steps.successors[first]
    return (
        f"A jump pays for the state that it lands on, but here a step into state {target} can pay "
        f"{highest[target]:g}, and from {steps.name(steps.rows[first])} it pays "
        f"{steps.rewards[first]:g}. Say what a jump pays with jump_rewards=, as one number or one "
        "for each state; or use slip, which keeps each action's reward."
    )


def _find_goals(
    played: Transitions, ends: Array, entry_rewards: Array, by_action: bool
) -> tuple[Array, bool, str | None]:
    """Mark as wins the best-paid terminal states, or the only one if every step has a cost.

    Return that mask `[state]`; whether some steps enter a win unpaid, which makes them losses; and
    the reason why the rewards leave the wins in doubt, if they do.

    Args:
        played: The outcomes that an episode can have.
        ends: A mask `[state]` of the terminal states that an episode can enter.
        entry_rewards: The highest reward for entering each `[state]`.
        by_action: Whether each reward is an average over the outcomes of its action.
    """
    best = entry_rewards[ends].max(initial=-np.inf)
    goals = np.asarray(ends & (entry_rewards == best))
    entering = goals[played.successors]
    rewards, rows = played.rewards[entering], played.rows[entering]
    nothing = np.zeros_like(ends)
    if best > 0:
        is_mixed = bool((rewards <= 0).any())
        if by_action and (is_mixed or len(np.unique(rows)) < len(rows)):
            return nothing, False, "Rewards by action do not show which endings are wins."
        return goals, is_mixed, None
    if ends.sum() == 1 and entry_rewards.max() < 0:
        if rewards.min() < played.rewards[~entering].min(initial=best):
            return goals, False, "Some endings cost more than any other step, and may be losses."
        return goals, False, None
    return nothing, False, "No terminal state pays to enter." if ends.any() else None


class ArrayTask(TableTask):
    """An MDP given as tables. Its whole state is its pose. See `add_noise` for the arguments.

    Where the rewards do not show the wins, or what a jump should pay, it asks for `goals` or
    `jump_rewards`. Specs from version 0.2.0 have `may_guess`, and so keep the MDP that they had.
    """

    obs_types = ("vector",)
    n_items = 1
    _why_no_jumps: str | None = None

    def __init__(
        self,
        outcomes: Transitions,
        start: Any,
        legal: Array,
        jump_rewards: Any,
        goals: Any,
        by_action: bool = False,
        may_guess: bool = False,
    ) -> None:
        self._record = [
            list(outcomes),
            *copy.deepcopy([start, legal, jump_rewards, goals, by_action, may_guess]),
        ]
        outcomes, filled_rows = transitions.with_illegal_rows(outcomes, legal)
        outcomes.check()
        n_given, n_actions = outcomes[:2]
        first = transitions.start_probabilities(start, n_given)
        outcomes, ongoing, ends, replaced = transitions.ends_as_states(
            transitions.subset(outcomes, outcomes.probabilities > 0), first
        )
        is_filled = np.isin(np.arange(legal.size), filled_rows).reshape(legal.shape)
        if (stuck := is_filled.all(axis=1) & ongoing[:n_given]).any():
            raise GridnoiseError(
                f"State {stuck.argmax()} has no legal action and no row. List it in terminal=."
            )

        is_played = ongoing[outcomes.rows // n_actions] & ~np.isin(outcomes.rows, filled_rows)
        played = transitions.subset(outcomes, is_played)
        legal_rows = np.append(legal, np.ones(n_actions, bool))  # with those of any added state
        entry_rewards = np.full(outcomes.n_states, -np.inf)
        np.maximum.at(entry_rewards, played.successors, played.rewards)
        entered = np.isfinite(entry_rewards)
        targets = np.flatnonzero(entered | ongoing)
        entry_rewards[~entered] = entry_rewards[entered].min()
        entering = transitions.subset(outcomes, is_played & legal_rows[outcomes.rows])
        if goals is None:
            won, is_mixed, doubt = _find_goals(played, ends & entered, entry_rewards, by_action)
            if doubt and not may_guess:
                raise GridnoiseError(
                    f"{doubt} List the terminal states that are wins in goals=, or give goals=[] "
                    "if there are none."
                )
            if is_mixed:  # unpaid steps into a goal are losses: add a state that no jump reaches
                lost = is_played & won[outcomes.successors] & (outcomes.rewards <= 0)
                entering = transitions.subset(
                    outcomes, is_played & legal_rows[outcomes.rows] & ~lost
                )
                won, ends = np.append(won, False), np.append(ends, True)
                successors = np.where(lost, outcomes.n_states, outcomes.successors)
                outcomes = transitions.absorbing(
                    outcomes._replace(n_states=len(ends), successors=successors), ends
                )
        else:
            won = transitions.state_set("goals", goals, outcomes.n_states)
            if (won & ~ends).any():
                raise GridnoiseError(f"The goal {(won & ~ends).argmax()} is not a terminal state.")
        if jump_rewards is not None:
            entry_rewards = _jump_rewards(jump_rewards, n_given, replaced)
        elif not may_guess:
            self._why_no_jumps = _unequal_rewards(entering, entry_rewards)

        n_states = self.n_poses = outcomes.n_states
        self.max_states = max(self.max_states, n_states)
        self.action_space = spaces.Discrete(n_actions)
        masks = np.ones((n_states, n_actions), np.int8)
        masks[:n_given] = legal
        starts = np.flatnonzero(first)
        firsts = np.searchsorted(outcomes.rows, np.arange(n_states * n_actions + 1))
        firsts = np.append(firsts, firsts[-1] + len(starts))
        self.rules = Table(
            statuses=np.select([won, ends], [WON, LOST], PLAYING).astype(np.int8),
            poses=np.arange(n_states, dtype=np.uint32),
            items=np.zeros(n_states, np.uint32),
            masks=masks,
            firsts=firsts,
            ends=_interval_ends(np.append(outcomes.probabilities, first[starts]), firsts),
            successors=np.append(outcomes.successors, starts).astype(np.int32),
            rewards=np.append(outcomes.rewards, np.zeros(len(starts))),
            first_targets=np.zeros(2, np.int64),
            n_targets=np.full(2, len(targets), np.int64),
            jump_successors=targets[None].astype(np.int32),
            jump_rewards=entry_rewards[targets][None].copy(),
        )

    def prepare_contexts(self, contexts: Array) -> None:
        has_jumps = (contexts["mean"] + contexts["std"] > 0) & (contexts["density"] > 0)
        if self._why_no_jumps and has_jumps.any():
            raise GridnoiseError(self._why_no_jumps)
        super().prepare_contexts(contexts)

    def as_arguments(self) -> dict[str, Any]:
        return {"task": f"{__name__}:from_record", "record": self._record}

    def make_space(self, obs_type: str) -> spaces.Space[Any]:
        return spaces.Box(0.0, 1.0, (self.n_poses,), np.float32)

    def text(self, state: Array) -> str:
        return f"state {state[0]}\n"

    def picture(self, state: Array) -> Array:
        """Draw the states as dots in a square, in reading order."""
        side = int(np.ceil(np.sqrt(self.n_poses)))
        canvas = Canvas.of_walls(np.zeros((side, side), bool), drawing.picture_tile((side, side)))
        for status, colour in _COLOURS.items():
            canvas.stamp(
                np.flatnonzero(self.rules.statuses == status), drawing.paint_dot, 0.2, colour
            )
        canvas.stamp(state[0], drawing.paint_dot, 0.38, drawing.YELLOW)
        return canvas.pixels


_COLOURS: Mapping[int, Colour] = {PLAYING: drawing.WALL_EDGE, WON: drawing.GREEN, LOST: drawing.RED}


def from_record(record: list[Any]) -> ArrayTask:
    """Rebuild a task from an env's spec, which holds the arguments of `ArrayTask` as lists.

    Stored specs name this function, so it keeps its path.
    """
    (n_states, n_actions, *columns), start, legal, jump_rewards, goals, by_action = record[:6]
    may_guess = record[6] if len(record) > 6 else True  # Version 0.2.0 stored six parts.
    arrays = map(np.array, columns, (np.int64, float, np.int64, float, bool))
    outcomes = Transitions(n_states, n_actions, *arrays)
    outcomes = transitions.subset(outcomes, np.argsort(outcomes.rows, kind="stable"))
    legal = transitions.legal_actions(legal, n_states, n_actions)
    return ArrayTask(outcomes, start, legal, jump_rewards, goals, by_action, may_guess)

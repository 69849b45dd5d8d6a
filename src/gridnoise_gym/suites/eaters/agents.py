"""The eaters of Nuxoll and Laird: one that decides by episodic memory, and two baselines.

Here an episode is one entry of the memory, so a run from reset to end is called a game.
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels import interface as task, weights
from gridnoise_gym.kernels.dice import below
from gridnoise_gym.kernels.jit import Array, Record, inline, kernel
from gridnoise_gym.kernels.learning import CHOICES, WORLD
from gridnoise_gym.kernels.sampler import noisy_step, start_episode
from gridnoise_gym.learners.seeding import agent_streams, seed_or_random
from gridnoise_gym.suites.eaters import retrieval
from gridnoise_gym.suites.eaters.memory import CUT_OFF, DECAY, EpisodicMemory, checked_decay
from gridnoise_gym.suites.eaters.retrieval import NOT_FOUND, Memories
from gridnoise_gym.tasks import eaters
from gridnoise_gym.tasks.eaters import POINTS, SIGHT, VIEW, Arena, Eaters
from gridnoise_gym.tasks.grid import DX, DY

STRATEGIES = ("random", "greedy", "unbiased", "activation")
RANDOM, GREEDY, UNBIASED, ACTIVATION = range(4)
UNKNOWN_VALUE = 11.0  # more than any food, so the eater tries what it cannot recall
MAX_ACTIONS = 10**5

# The slots of an episode: first the cells of the view.
SCORE, X, Y, FACING, MOVES, COLOUR, ACTION, N_SLOTS = range(VIEW**2, VIEW**2 + 8)
_SLOT_NAMES = [f"cell {place}" for place in range(VIEW**2)]
_SLOT_NAMES += ["score", "x", "y", "facing", "moves", "colour", "action"]
_SCORE_STEP = 5


class EaterState(NamedTuple):
    """An eater's settings and working arrays, as the compiled code takes them."""

    strategy: int
    decay: float
    cut_off: float
    shuffle_weights: bool
    numbers: Array  # [slot, value]: the memory's number of that feature
    scores: Array  # by number: the score that it stands for
    cue: Array  # by slot
    weights: Array  # by slot
    candidates: Array
    # These are the ticks at which each slot was referenced. The rows from `ACTION` on are for the
    # four directions.
    ticks: Array
    counts: Array


class EaterGame(NamedTuple):
    """The record of one game of an eater. Each array has an entry for each action that it took.

    Attributes:
        scores: The score after the action.
        evaluations: The number of legal moves for which the eater recalled a value.
        correct: How many of the recalled values equalled the points in the move's cell.
    """

    scores: Array
    evaluations: Array
    correct: Array


@inline
def _reference(agent: EaterState, slot: int, tick: int) -> None:
    agent.ticks[slot, agent.counts[slot]] = tick
    agent.counts[slot] += 1


@inline
def _attend(agent: EaterState, move: int, tick: int) -> None:
    """Record that the eater attends to a move, which activates its direction and its cell."""
    _reference(agent, ACTION + move, tick)
    _reference(agent, (SIGHT + DY[move]) * VIEW + SIGHT + DX[move], tick)


@inline
def _sense(world: Arena, state: Array, agent: EaterState) -> None:
    """Fill an eater's memory cue with what it senses now, such as the cells in view and its score.

    Each sensed feature is marked as used once, which starts its activation anew.
    """
    cue, numbers = agent.cue, agent.numbers
    for place in range(VIEW**2):
        cue[place] = numbers[place, eaters.content(state, eaters.seen_cell(world, state, place))]
    y, x = divmod(state[eaters.CELL], world.width)
    cue[SCORE] = numbers[SCORE, state[eaters.EARNED] // _SCORE_STEP]
    cue[X], cue[Y], cue[COLOUR] = numbers[X, x - SIGHT], numbers[Y, y - SIGHT], numbers[COLOUR, 0]
    cue[FACING] = numbers[FACING, state[eaters.FACING]]
    cue[MOVES] = numbers[MOVES, state[eaters.MOVES]]
    for slot in range(len(agent.counts)):
        agent.counts[slot] = 0
        if slot < ACTION:
            _reference(agent, slot, 0)


@inline
def _recall(store: Memories, agent: EaterState, move: int, stream: Record) -> float:
    """Estimate a move's value as the change in score that followed the most similar memory."""
    agent.cue[ACTION] = agent.numbers[ACTION, move]
    found = retrieval.best_match(store, agent.cue, agent.strategy == ACTIVATION, stream)
    after = NOT_FOUND if found == NOT_FOUND else retrieval.next_episode(store, found)
    if after == NOT_FOUND:
        return UNKNOWN_VALUE
    then = store.features[store.firsts[found] + SCORE]
    later = store.features[store.firsts[after] + SCORE]
    return float(agent.scores[later] - agent.scores[then])


@inline
def _remember(store: Memories, agent: EaterState, move: int, now: int, stream: Record) -> None:
    """Store what an eater senses now and its chosen move as one episode in its memory.

    Each feature is weighted by its activation, which grows with recent and frequent use.
    """
    agent.cue[ACTION] = agent.numbers[ACTION, move]
    for slot in range(N_SLOTS):
        row = ACTION + move if slot == ACTION else slot
        ages = agent.ticks[row, : agent.counts[row]]
        for k in range(len(ages)):
            ages[k] = now - ages[k]
        agent.weights[slot] = retrieval.activation_weight(ages, agent.decay, agent.cut_off)
    if agent.shuffle_weights:
        _shuffle(agent.weights, stream)
    retrieval.store_episode(store, agent.cue, agent.weights)


@inline
def _shuffle(values: Array, stream: Record) -> None:
    for k in range(1, len(values)):
        other = below(stream, k + 1)
        values[k], values[other] = values[other], values[k]


@inline
def _decide(
    world: Arena, state: Array, store: Memories, agent: EaterState, stream: Record
) -> tuple[int, int, int]:
    """Choose the eater's next move by its strategy, and remember the moment if it has a memory.

    Return the move, the number of values that were recalled, and how many of those were correct.
    """
    _sense(world, state, agent)
    count = 0
    for move in range(4):
        if task.is_open(world, state, move):
            _attend(agent, move, 0)
            agent.candidates[count], count = move, count + 1
    _shuffle(agent.candidates[:count], stream)

    recalls, chosen, best, recalled, correct = agent.strategy >= UNBIASED, 0, -1.0, 0, 0
    for k in range(count):
        move = agent.candidates[k]
        _attend(agent, move, 1 + 3 * k)
        truth = POINTS[eaters.content(state, eaters.neighbour(world, state[eaters.CELL], move))]
        value = (
            _recall(store, agent, move, stream)
            if recalls
            else float(truth * (agent.strategy == GREEDY))
        )
        recalled += value != UNKNOWN_VALUE
        correct += value == truth
        if value > best:
            chosen, best = move, value
    if recalls:
        _attend(agent, chosen, 1 + 3 * count)
        _remember(store, agent, chosen, 1 + 3 * count, stream)
    return chosen, recalled * recalls, correct * recalls


@kernel
def _play(
    world: Arena,
    state: Array,
    context: Array,
    store: Memories,
    agent: EaterState,
    streams: Array,
    game: EaterGame,
) -> int:
    """Let an eater play one game, record it in `game`, and return the number of actions taken."""
    start_episode(world, state, streams[WORLD])
    for step in range(len(game.scores)):
        move, game.evaluations[step], game.correct[step] = _decide(
            world, state, store, agent, streams[CHOICES]
        )
        noisy_step(world, state, move, context[0], streams[WORLD], 4)
        game.scores[step] = state[eaters.EARNED]
        if task.status(world, state) != task.PLAYING:
            return step + 1
    return len(game.scores)


class Eater:
    """An agent for `EatersNoisy-v0`. It takes legal moves only.

    Args:
        env: The env whose rules, context and time limit apply. The env itself is not stepped.
        strategy: `"random"`, `"greedy"`, or episodic memory with `"unbiased"` or `"activation"`
            matching.
        seed: Seeds its boards and its choices.
        decay: The exponent with which a feature's activation fades.
        cut_off: The activation below which a feature has no weight.
        shuffle_weights: A control: store each episode's weights in a random order.

    Attributes:
        memory: What it has stored. It is kept from game to game.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        strategy: str = "activation",
        *,
        seed: int | None = None,
        decay: float = DECAY,
        cut_off: float = CUT_OFF,
        shuffle_weights: bool = False,
    ) -> None:
        problem = Problem.of(env, "An eater")
        played, limit = problem.task, problem.time_limit
        if not isinstance(played, Eaters):
            raise checks.GridnoiseError("An eater plays EatersNoisy-v0, and no other task.")
        self._env, self._task = env, played
        self._limit = checks.integer("The env's max_episode_steps", limit, 1, MAX_ACTIONS)
        seed = seed_or_random(seed)
        self._streams, self.memory = agent_streams(seed), EpisodicMemory(seed)

        height, width = played.shape
        counts = {SCORE: 2 * self._limit + 1, X: width, Y: height, MOVES: self._limit, COLOUR: 1}
        numbers = np.zeros((N_SLOTS, max(counts.values())), np.int64)
        for slot, name in enumerate(_SLOT_NAMES):
            count, unit = counts.get(slot, 4), _SCORE_STEP if slot == SCORE else 1
            numbers[slot, :count] = self.memory.numbers(
                (name, unit * value) for value in range(count)
            )
        scores = np.zeros(numbers.max() + 1, np.int64)
        scores[numbers[SCORE, : counts[SCORE]]] = _SCORE_STEP * np.arange(counts[SCORE])
        self._agent = EaterState(
            STRATEGIES.index(checks.choice("strategy", strategy, STRATEGIES)),
            *checked_decay(decay, cut_off),
            checks.flag("shuffle_weights", shuffle_weights),
            numbers,
            scores,
            cue=np.zeros(N_SLOTS, np.int64),
            weights=np.zeros(N_SLOTS),
            candidates=np.zeros(4, np.int64),
            ticks=np.zeros((ACTION + 4, 4), np.int64),  # created, proposed, weighed, chosen
            counts=np.zeros(ACTION + 4, np.int64),
        )
        self._stored = 0

    def play(self) -> EaterGame:
        """Let the eater play a game on a new board in the current noise, and return its record."""
        if len(self.memory) != self._stored:
            raise checks.GridnoiseError("An eater's memory can hold only its own episodes.")
        context = weights.pack([Problem.of(self._env, "An eater").noise])
        game = EaterGame(*np.zeros((3, self._limit), np.int64))
        self.memory.make_room(self._limit, N_SLOTS)
        state = self._task.blank_state()
        steps = _play(
            self._task.rules, state, context, self.memory.store, self._agent, self._streams, game
        )
        self.memory.reset()
        self._stored = len(self.memory)
        return EaterGame(*(column[:steps] for column in game))

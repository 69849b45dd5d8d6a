"""A gymnax env for a game on generated mazes: its pool of boards, its levels and its noise."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any, cast

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import OnBoards
from gridnoise_gym.jax import arrays, draws, oracle
from gridnoise_gym.jax.base import JaxEnv, Params, Step, choose, for_each
from gridnoise_gym.jax.mazes import numbering, pacman, rows, starts, views
from gridnoise_gym.jax.mazes.game import Game, MazeState
from gridnoise_gym.jax.mazes.levels import UNNUMBERED, Level
from gridnoise_gym.jax.mazes.tabulated import Tabulated
from gridnoise_gym.kernels.interface import LOST, PLAYING, WON
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import Noise, as_changes, is_noisy
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.mazes import MazeGame
from gridnoise_gym.tasks.mazes.rules import GameRules
from gridnoise_gym.tasks.mazes.task import MazeTask


class MazeParams(Params):
    """The params of a maze game, with its pool of boards. `boards` and `levels` are public."""

    starts: MazeState  # the first state on each board of the pool
    by_number: jax.Array  # the positions in the pool, in the order of their boards' numbers
    ends: jax.Array | None  # the cumulative chances of those boards, unless they are equal
    item_spots: jax.Array | None  # for the oracle: `Game.item_spots` of each board
    jump: jax.Array | None  # the chance of a jump, unless no context of the stack has any
    is_anywhere: jax.Array  # whether the support is "all"

    @property
    def levels(self) -> Level:
        """The pool's levels, as a batch."""
        return self.starts.level

    @property
    def boards(self) -> jax.Array:
        """The numbers of the pool's boards."""
        return self.levels.board

    def holds(self, level: Level, place: jax.Array) -> jax.Array:
        """Return whether the pool has exactly this level at the position `place` (internal)."""
        same = jax.tree.map(lambda pool, own: (pool[place] == own).all(), self.levels, level)
        return jnp.stack(jax.tree.leaves(same)).all()


def game_of(task: Task, user: str) -> Game:
    """Return the rules in JAX of a task with many boards, or raise if it has none."""
    if pacman.is_pacman(task):
        return pacman.Pacman(task)
    if isinstance(task, MazeGame) and type(task.rules) is GameRules:
        return Tabulated(task)
    raise checks.GridnoiseError(
        f"{user} has no rules in JAX for the boards of {type(task).__name__}. What still works: "
        "stating the game as a MazeGame, one board as a task that can be enumerated, and the "
        "Gymnasium envs."
    )


def _jump_chance(noise: Noise) -> float:
    """Return the probability of a jump, or raise unless all rows and targets have the same."""
    if not is_noisy(as_changes(noise) | {"slip": 0}):
        return 0.0
    plain = Noise(noise.mean, support=noise.support, noise_seed=noise.noise_seed, slip=noise.slip)
    others = [name for name, value in as_changes(noise).items() if value != getattr(plain, name)]
    if others:
        raise checks.GridnoiseError(
            f"On generated boards, JAX cannot serve {others[0]}={getattr(noise, others[0])!r}, "
            "because those jumps need a 64-bit hash. What still works: slip, a Gaussian mean with "
            "std=0, any noise on one board (give make the argument board=n), and the Gymnasium "
            "envs."
        )
    return noise.mean / (1 + noise.mean)


class MazeJaxEnv(JaxEnv):
    """A game on generated mazes, as a gymnax env. `JaxEnv` has the arguments.

    Its rules know no board, so the params of any pool of the same game and size fit it.
    """

    def _prepare(self, source: gym.Env[Any, Any]) -> None:
        problem = self.problem
        game = self.game = game_of(problem.task, problem.user)
        assert isinstance(problem.task, MazeTask)
        self._task, self.boards = problem.task, problem.task.boards
        self._identity = hashlib.sha256(repr((game.format, game.identity)).encode()).digest()
        _jump_chance(problem.noise)  # Bad noise is refused before any board is made.
        self._check_room(1)
        self._pool = self._read_pool()

    def _check_room(self, n_contexts: int, n_values: int = 0) -> None:
        """Raise unless the budget holds the pool for each of some contexts.

        Each board may also have `n_values` numbers for the oracle.
        """
        place = jax.ShapeDtypeStruct((), np.int32)
        start = jax.eval_shape(self._start_on, self.game.format.shapes, place)
        each = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(start))
        each += 4 * (2 + n_values)  # The two are `by_number` and `ends`.
        fitting = self._budget // (n_contexts * each)
        what = f"a pool of {len(self.boards):,} boards" if len(self.boards) > 1 else "one board"
        advice = [f"fewer boards, such as boards=range({min(fitting, 1000)})"] if fitting else []
        if n_values:
            what, advice = f"the optimal values of {what}", [*advice, "oracle=False"]
        if n_contexts > 1:
            what, advice = f"{what} in {n_contexts:,} contexts", [*advice, "fewer contexts"]
        needed = n_contexts * len(self.boards) * each
        arrays.check_room(needed, self._budget, what, ", ".join(advice) or "smaller boards")

    def _read_pool(self) -> dict[str, Any]:
        """Take the boards from the Gymnasium env's task, and return the params that hold them."""
        numbers, choice = np.asarray(self.boards), self._task.choice
        levels = self.game.format.read(numbers, [*map(self._task.layout, numbers.tolist())])
        places = np.arange(len(numbers), dtype=np.int32)
        return {
            "starts": jax.device_get(jax.jit(jax.vmap(self._start_on))(levels, places)),
            "by_number": numbers.argsort(kind="stable").astype(np.int32),
            "ends": arrays.as_ends(np.frombuffer(choice.ends)) if choice and choice.ends else None,
        }

    def _params_on_host(self, contexts: Sequence[Noise]) -> MazeParams:
        for noise in contexts:
            self._task.prepare(noise.support)
        chances = np.array([*map(_jump_chance, contexts)], np.float32)
        self._check_room(len(contexts))
        values, pool = None, self._pool | {"item_spots": None}
        if self._options:
            boards = [*map(int, self.boards)]
            spots = np.array([self.game.item_spots(self._task, n) for n in boards], np.int32)
            pool["item_spots"], n_items = spots, spots.shape[1]
            n_states = numbering.most_states(self.game, n_items)
            self._check_room(len(contexts), n_items + n_states * self.num_actions)
            values = oracle.solve(self.problem, self._options, contexts, boards, n_states)
        return MazeParams(
            **self._shared_fields(contexts),
            **jax.tree.map(lambda a: np.broadcast_to(a, (len(contexts), *a.shape)), pool),
            values=values,
            jump=chances if chances.any() else None,
            is_anywhere=np.array([noise.support == "all" for noise in contexts]),
        )

    def _start_on(self, level: Level, place: jax.Array) -> MazeState:
        return starts.start_on(self.game, level, place)

    def _place_of(self, board: jax.Array, params: MazeParams) -> tuple[jax.Array, jax.Array]:
        """Return the position of a numbered board in the pool, and whether it is really there."""
        order, size = params.by_number, len(params.by_number)
        place = order[draws.bisect(lambda k: params.boards[order[k]], 0, size - 1, size, board - 1)]
        return place, params.boards[place] == board

    def level(self, params: MazeParams, board: int | jax.Array) -> Level:
        """Return the level of the pool's board with this number.

        If the pool has no such board, raise an error. Under `jit` or `vmap`, which cannot, return
        an invalid level that is all walls.
        """
        self.check_params(params)
        if not isinstance(board, jax.core.Tracer):
            number = checks.integer("board", np.asarray(board)[()], 0)
            if not isinstance(params.boards, jax.core.Tracer) and number not in np.asarray(
                params.boards
            ):
                raise checks.GridnoiseError(
                    f"The pool has no board {number}. Take the params of a pool that has it, as "
                    f"from make(..., boards=[{number}])."
                )
        elif board.shape or board.dtype.kind not in "iu":
            raise checks.GridnoiseError(f"board must be one whole number, not {board}.")
        return cast(Level, self._level(params, board))

    @functools.partial(jax.jit, static_argnames="self")
    def _level(self, params: MazeParams, board: jax.Array) -> Level:
        place, is_there = self._place_of(board, params)
        level = jax.tree.map(lambda leaf: leaf[place], params.levels)
        number = jnp.where(is_there, level.board, UNNUMBERED)
        return cast(Level, level.replace(board=number, walls=level.walls | ~is_there))

    @functools.partial(jax.jit, static_argnames="self")
    def reset_to_level(
        self, key: jax.Array, level: Level, params: MazeParams | None = None
    ) -> tuple[jax.Array, MazeState]:
        """Start an episode on a level, and return the observation and the state.

        On a level that is no valid board, the first step pays NaN and ends the episode.
        """
        params, level = params or self._default, self.game.format.checked(level)
        self.check_params(params)
        place, _ = self._place_of(level.board, params)
        is_in_pool = params.holds(level, place)
        level = level.replace(board=jnp.where(is_in_pool, level.board, UNNUMBERED))
        state = self._start_on(level, jnp.where(is_in_pool, place, -1))
        state = state.replace(is_valid=starts.is_valid(self.game, state))
        return self._observe(state), state

    @functools.partial(jax.jit, static_argnames="self")
    def is_valid(self, level: Level) -> jax.Array:
        """Return whether a level, or each level of a batch, is a valid board."""

        def check(one: Level) -> jax.Array:
            return starts.is_valid(self.game, self._start_on(one, jnp.int32(-1)))

        level = self.game.format.checked(level, is_batch=True)
        return for_each(check, level, level.board.ndim)

    def layout(self, level: Level) -> str:
        """Return the text of one valid level, for `layouts`. It cannot be called under `jit`."""
        level = self.game.format.checked(level)
        if not self.is_valid(level):
            raise checks.LayoutError(
                "This level is no valid board. It needs an outer wall, at most one thing on each "
                "cell, and a way for the player to every cell of the floor."
            )
        return self.game.format.write(jax.device_get(level))

    def problems_on(
        self, levels: Level, noise: Noise, time_limit: int | None, user: str = "optimal_returns"
    ) -> OnBoards:
        """Return the Gymnasium env's problem on each of a batch of valid levels (internal).

        The levels are in NumPy arrays.
        """
        ones = (jax.tree.map(lambda a, k=k: a[k], levels) for k in range(len(levels.board)))
        task = self._task.on_layouts([*map(self.game.format.write, ones)])
        problem = self.problem.replace(task=task, noise=noise, time_limit=time_limit, user=user)
        # The env's own problem would keep a viewer for each batch for ever.
        return problem.replace(_viewers={}).on_boards(range(task.n_boards))

    def _start(self, drawn: jax.Array, params: MazeParams) -> MazeState:
        size = len(params.by_number)
        if params.ends is None:
            place = draws.below(drawn, size)
        else:
            place = draws.bisect(params.ends.__getitem__, 0, size - 1, size, drawn)
        return cast(MazeState, jax.tree.map(lambda leaf: leaf[place], params.starts))

    def _count_draws(self, params: MazeParams) -> int:
        return self.game.format.n_movers + (0 if params.jump is None else 2)

    def _advance(
        self, drawn: jax.Array, state: MazeState, action: jax.Array, params: MazeParams
    ) -> Step:
        n_movers = len(state.movers)
        slipped, jumped = draws.happens(params.slip, drawn[0]), jnp.bool(False)
        exits = rows.exits(state.walls, state.movers[0])
        action = jnp.where(slipped, rows.any_exit(exits, drawn[0]), action)
        movers = jnp.append(rows.walk(state.movers[0], action, exits), state.movers[1:])
        if params.jump is not None:
            # The others move or jump, never both, so one draw serves either.
            jumped = draws.happens(params.jump, drawn[n_movers])
            targets = self.game.targets(state, params.is_anywhere, drawn[-1])
            landed = jax.vmap(rows.any_spot)(targets, drawn[1 : 1 + n_movers])
            movers = jnp.where(jumped, landed, movers)
        arrived, reward = self.game.arrive(state.replace(movers=movers, facing=action))
        reacted, more = self.game.react(arrived, drawn[1:n_movers])
        after = choose(jumped, arrived, reacted)
        after = after.replace(status=jnp.where(state.is_valid, after.status, LOST))
        reward = jnp.where(state.is_valid, reward + jnp.where(jumped, 0, more), jnp.nan)
        after = jax.tree.map(lambda new, old: new.astype(old.dtype), after, state)
        return Step(after, reward.astype(jnp.float32), jumped, slipped)

    def _observe(self, state: MazeState) -> jax.Array:
        view = self.game, self.problem.obs_type, self.problem.view_radius
        return for_each(functools.partial(views.observe, *view), state, state.status.ndim)

    def _legal(self, state: MazeState) -> jax.Array:
        exits = for_each(lambda one: rows.exits(one.walls, one.movers[0]), state, state.status.ndim)
        return (exits[..., None] >> np.arange(4) & 1 == 1) | (exits[..., None] == 0)

    def _is_playing(self, state: MazeState) -> jax.Array:
        return state.status == PLAYING

    def _is_won(self, state: MazeState) -> jax.Array:
        return state.status == WON

    def _look_up(self, q: jax.Array, state: MazeState, params: MazeParams) -> jax.Array:
        assert params.item_spots is not None
        index = numbering.index_of(state, params.item_spots[state.place])
        return jnp.where(params.holds(state.level, state.place), q[state.place, index], jnp.nan)

    def _on_host(self, state: MazeState) -> tuple[Task, Array]:
        task = self._task.on_layouts([self.layout(state.level)])
        return task, self.game.on_host(task, 0, state)

    def state_space(self, params: MazeParams | None = None) -> spaces.Dict:
        """Return the space of the states' `time` and `board`."""
        board = spaces.Box(UNNUMBERED, 2**31 - 1, (), jnp.int32)
        return spaces.Dict({"time": self._time_space(params), "board": board})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name}, {len(self.boards):,} boards)"

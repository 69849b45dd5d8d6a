"""Pacman, as the shared code sees it."""

from types import MappingProxyType

from gymnasium import spaces

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.layouts import LayoutSource, load_layout
from gridnoise_gym.noise import SUPPORTS, Noise
from gridnoise_gym.tasks.base import CENTRED
from gridnoise_gym.tasks.drawing import Canvas
from gridnoise_gym.tasks.factored import MOST_VALUES, FactoredSteps
from gridnoise_gym.tasks.grid import DIRECTIONS, EAST, GridTask, checked_bias, walking_distances
from gridnoise_gym.tasks.outcomes import reachable_states
from gridnoise_gym.tasks.pacman import (
    centred,
    drawing,
    factored,
    numbering,
    observations,
    rules,  # noqa: F401  (it implements the interface)
)
from gridnoise_gym.tasks.pacman.board import (
    ANY_COLOUR,
    CELL,
    FACING,
    FOOD_LEFT,
    SYMBOLS,
    TIMER,
    Board,
    build_board,
    count_item_values,
    count_state_fields,
)


class Pacman(GridTask):
    """Eat all the food before a ghost catches you.

    Actions: 0 north, 1 south, 2 east, 3 west.
    Observation: `"vector"`, `"grid"`, `"index"` or `"rgb"`; each holds the whole state.
    `"egocentric"` shows the cells around Pacman.
    Start: as the layout shows.
    Rewards: -1 a step, +10 a food, +200 a scared ghost, +500 a win, -500 a death.
    End: no food is left, or Pacman meets a ghost that is not scared.

    Args:
        layout: A shipped name, a path, or a layout's text.
        ghost: `"random"` ghosts take any exit. `"directional"` ones prefer those that end nearest
            to Pacman, or farthest when they are scared.
        ghost_bias: The probability that a directional ghost acts on its preference; 0.6 by default.
    """

    browser_screen = "gridnoise_gym.suites.train_test.screen:PacmanScreen"
    rules: Board
    supports, obs_types = SUPPORTS, (*GridTask.obs_types, CENTRED)
    mark_cells, index_decides_observations = staticmethod(drawing.mark_cells), True
    action_names = DIRECTIONS
    situations = MappingProxyType(
        {
            "ghost_distance": "the distance to the nearest ghost",
            "food_left": "the number of food items left",
        }
    )

    def __init__(
        self, layout: LayoutSource = "v3", ghost: str = "random", ghost_bias: float | None = None
    ) -> None:
        bias = checked_bias("ghost", ghost, "directional", ghost_bias)
        parsed = load_layout(layout, "pacman", SYMBOLS)
        self.rules = board = build_board(parsed, bias)
        super().__init__(
            board.walls.reshape(parsed.shape),
            observations.vector_size(board),
            observations.plane_highs(board),
        )
        self.state_size = count_state_fields(board)
        self.n_poses = int(board.block_sizes[ANY_COLOUR])
        self.n_items = count_item_values(board)
        self.action_space = spaces.Discrete(4)
        self.centred_highs = centred.plane_highs(board)

    def prepare(self, support: str) -> None:
        super().prepare(support)
        if support == "states" and not len(self.rules.clean_states):
            clean_states = reachable_states(self, "support='states'")
            self.rules = self.rules._replace(clean_states=clean_states)

    def has_factored_steps(self, noise: Noise, masked: bool) -> bool:
        # A subclass may have rules of its own, which the sweeps would not know.
        if type(self.rules) is not Board or not factored.applies(self.rules, noise):
            return False
        if self.is_enumerable or self.given_max_states is not None:
            return self.is_enumerable
        return factored.count_slots(self.rules, noise, masked) <= MOST_VALUES

    def factored_steps(self, noise: Noise, masked: bool) -> FactoredSteps:
        return factored.PacmanSteps(self.rules, noise, masked)

    def player_cell(self, state: Array) -> tuple[int, int]:
        return self.place_of(state[CELL])

    def describe(self, states: Array) -> dict[str, Array]:
        fields = self.places_of(states[:, CELL]) | {"food_left": states[:, FOOD_LEFT]}
        ghosts = states[:, CELL + 1 : CELL + len(self.rules.homes)]
        for number, cells in enumerate(ghosts.T, 1):
            fields |= self.places_of(cells, f"ghost{number}_")
        if ghosts.shape[1]:
            distances = walking_distances(self.walls, states[:, CELL, None], ghosts)
            fields["ghost_distance"] = distances.min(axis=1)
        if numbering.has_capsules(self.rules):
            fields["scared_steps"] = states[:, TIMER]
        return fields

    def draw(self, canvas: Canvas, state: Array, for_people: bool) -> None:
        drawing.draw_pixels(self.rules, state, canvas, int(state[FACING]) if for_people else EAST)

    def write(self, symbols: Array, state: Array) -> None:
        drawing.write_symbols(self.rules, state, symbols)

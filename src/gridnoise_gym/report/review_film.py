"""The GIF of a review: one episode, with the cost of each move."""

import functools

import numpy as np
from PIL import Image, ImageDraw

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.report import panels
from gridnoise_gym.report.panels import END_MS, Panel
from gridnoise_gym.report.verdict import Scale
from gridnoise_gym.scoring.regret import Film
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.drawing import BACKGROUND, GREEN, WALL_FILL, WHITE, Colour
from gridnoise_gym.tasks.outcomes import states_of

MOST_STEPS = 100
CHOSEN, BEST = WHITE, GREEN  # the colours of the arrows of the agent's move and of the best one
_PLAYED, _TO_COME = (255, 140, 40), (96, 104, 140)  # the colours of the bars
_WIDTH, _STEP_MS, _PAUSE_MS = 400, 450, 1600
_PAUSES = 3  # at the costliest moves


def action_name(game: Task, action: int) -> str:
    """Return the task's word for an action, or else its number."""
    return game.action_names[action] if action < len(game.action_names) else f"action {action}"


def gif(game: Task, film: Film, scale: Scale) -> bytes:
    """Return a GIF of an episode, with a frame before each move and one after the last."""
    steps, gaps = film.steps, film.gaps[:MOST_STEPS]
    states = states_of(game, np.append(steps.states[0], steps.next_states[: len(gaps)]))
    costliest, scenes, durations = np.argsort(-gaps)[:_PAUSES], [], []
    for step, gap in enumerate(gaps):
        moves = [(steps.actions[step], CHOSEN)]
        title = f"Step {step + 1}: {action_name(game, steps.actions[step])}"
        if steps.slipped[step]:
            title += ", which slips"
        text = "No move is better."
        if is_costly := gap > scale.rounding:
            moves.append((film.best_actions[step], BEST))
            text = f"It costs {scale(gap)}. The best move is {action_name(game, moves[1][0])}."
        draw = functools.partial(_frame, game, states[step], moves, gaps, step)
        scenes.append([Panel(draw, title, text, step > 0 and steps.jumped[step - 1])])
        durations.append(_PAUSE_MS if is_costly and step in costliest else _STEP_MS)
    outcome = "Won" if steps.won[-1] else "Over"
    title = f"{outcome} after {len(film.gaps):,} steps, with a return of {steps.rewards.sum():zg}"
    draw = functools.partial(_frame, game, states[-1], [], gaps, len(gaps))
    last = Panel(draw, title, f"The moves cost {scale(film.gaps.sum())} in all.")
    scenes.append([last._replace(jumped=steps.jumped[len(gaps) - 1])])
    return panels.gif(scenes, [*durations, END_MS], _WIDTH)


def _frame(
    game: Task, state: Array, moves: list[tuple[int, Colour]], gaps: Array, step: int
) -> Image.Image:
    """Draw a state and its moves above a bar for each step's gap, with `step` marked."""
    board = panels.with_moves(game, state, moves)
    height, margin = board.width // 8, board.width // 40
    frame = Image.new("RGB", (board.width, board.height + height + 2 * margin), BACKGROUND)
    frame.paste(board)
    pen, floor = ImageDraw.Draw(frame), frame.height - margin
    edges = np.linspace(margin, board.width - margin, len(gaps) + 1)
    highest = gaps[np.isfinite(gaps)].max(initial=1e-9)
    for k, share in enumerate(np.minimum(gaps / highest, 1)):
        left, right = edges[k], edges[k] + 0.8 * (edges[k + 1] - edges[k])
        if k == step:
            pen.rectangle((left, floor - height, right, floor), WALL_FILL)
        colour = _PLAYED if k <= step else _TO_COME
        pen.rectangle((left, floor - max(share * height, 1), right, floor), colour)
    return frame

"""Draw the manual's pictures of the tasks: python docs/images/draw.py"""

from pathlib import Path

import gymnasium as gym
from PIL import Image

import gridnoise_gym  # noqa: F401  (registers the ids)

HEIGHT, GAP = 280, 16

# For each picture, its panels: an id, its arguments, and the actions that lead to the scene.
SCENES = {
    "pacman": [
        ("PacmanNoisy-v3", {}, []),
        ("PacmanNoisy-SmallClassic-v0", {}, [2, 2, 2, 2, 0, 0, 3]),
    ],
    "maze-games": [
        ("DoorKeyNoisy-Mazes-v0", {"boards": [3]}, []),
        ("DoorKeyNoisy-Mazes-v0", {"boards": [0], "size": (9, 15), "lava": 0.25}, []),
        ("EatersNoisy-Mazes-v0", {"boards": [1]}, []),
        ("EatersNoisy-Mazes-v0", {"boards": [2], "size": (11, 11), "food": 8, "moves": 20}, []),
    ],
    "breakout": [
        ("BreakoutNoisy-v0", {}, [1, 0, 0]),
        ("BreakoutNoisy-v0", {"layout": "medium"}, [1, 0, 2]),
    ],
    "pong": [
        ("PongNoisy-v0", {}, [2, 2, 0, 0]),
        ("PongNoisy-v0", {"layout": "p2", "opponent": "following"}, [0] * 9),
    ],
    "two-stage": [("TwoStageNoisy-v0", {}, []), ("TwoStageNoisy-v0", {}, [0])],
    "loca": [("LoCANoisy-v0", {}, [])],
    "dsf": [("DSFNoisy-v0", {}, [[0.1], [0.0], [-0.05]])],
    "eaters": [("EatersNoisy-v0", {}, [2, 2, 1, 1, 3, 1, 2, 2])],
}


def panel(env_id: str, arguments: dict[str, object], actions: list[object]) -> Image.Image:
    env = gym.make(env_id, render_mode="rgb_array", **arguments)
    env.reset(seed=0)
    for action in actions:
        env.step(action)
    image = Image.fromarray(env.render())
    return image.resize((image.width * HEIGHT // image.height, HEIGHT), Image.Resampling.LANCZOS)


def beside(panels: list[Image.Image]) -> Image.Image:
    picture = Image.new("RGBA", (sum(each.width + GAP for each in panels) - GAP, HEIGHT))
    left = 0
    for each in panels:
        picture.paste(each, (left, (HEIGHT - each.height) // 2))
        left += each.width + GAP
    return picture


def gallery() -> Image.Image:
    """Draw a scene of each task, in two rows of the same width."""
    width, rows = 1200, []
    door_key, _, eaters, _ = SCENES["maze-games"]
    upper = [SCENES["pacman"][0], door_key, eaters, SCENES["breakout"][0], SCENES["pong"][0]]
    lower = [SCENES[name][0] for name in ("eaters", "two-stage", "dsf", "loca")]
    for scenes in (upper, lower):
        panels = [panel(*scene) for scene in scenes]
        if scenes is lower:  # LoCA is too wide to stand at full height.
            panels[-1].thumbnail((560, HEIGHT), Image.Resampling.LANCZOS)
        row = beside(panels)
        rows.append(row.resize((width, HEIGHT * width // row.width), Image.Resampling.LANCZOS))
    picture = Image.new("RGBA", (width, rows[0].height + GAP + rows[1].height))
    picture.paste(rows[0])
    picture.paste(rows[1], (0, rows[0].height + GAP))
    return picture


def mazes() -> Image.Image:
    """Draw the first fifty generated boards in one picture."""
    picture = Image.new("RGBA", (1200, 600))
    for board in range(50):
        start = panel("PacmanNoisy-Mazes-v0", {"boards": [board]}, [])
        place = board % 10 * 120, board // 10 * 120
        picture.paste(start.resize((114, 114), Image.Resampling.LANCZOS), place)
    return picture.quantize(64)


mazes().save(Path(__file__).with_name("mazes.png"), optimize=True)
for name, scenes in SCENES.items():
    picture = beside([panel(*scene) for scene in scenes])
    picture.save(Path(__file__).with_name(f"{name}.png"), optimize=True)
gallery().save(Path(__file__).with_name("gallery.png"), optimize=True)

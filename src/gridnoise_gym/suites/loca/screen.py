"""The LoCA gridworld in the browser."""

from gridnoise_gym.study.screens import WALK, BoardScreen


class LoCAScreen(BoardScreen):
    """The instructions and the keys of LoCA."""

    instructions = (
        "Move the yellow disc, and leave by the exit that pays more: T1 or "
        "T2. What they pay can change. From the column of arrows there is no way back."
    )
    # Both exits get the same message, because "you won" would reveal which one pays more.
    results = BoardScreen.results | dict.fromkeys(("won", "ended"), "You have left by an exit.")
    controls = WALK

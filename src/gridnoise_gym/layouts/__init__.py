"""The shipped boards, one folder for each game, and the one parser of layout files."""

from gridnoise_gym.layouts.parser import (
    EMPTY,
    WALL,
    Layout,
    LayoutSource,
    load_layout,
    portable_layout,
    shipped_layouts,
)

__all__ = [
    "EMPTY",
    "WALL",
    "Layout",
    "LayoutSource",
    "load_layout",
    "portable_layout",
    "shipped_layouts",
]

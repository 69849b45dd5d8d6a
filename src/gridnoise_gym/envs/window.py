"""The window of `render_mode="human"`."""

import os
from typing import TYPE_CHECKING

from gridnoise_gym.kernels.jit import Array

if TYPE_CHECKING:
    from pygame.time import Clock


class Window:
    """A pygame window, which opens with its first picture. A copy of it starts closed."""

    def __init__(self) -> None:
        self._clock: Clock | None = None

    def show(self, picture: Array, fps: int) -> None:
        """Show a picture in the window, and wait long enough to keep to `fps` frames a second."""
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame

        size = picture.shape[1::-1]
        screen = pygame.display.get_surface()
        # pygame has one window for the process, which another env may have closed or resized.
        if screen is None or screen.get_size() != size:
            pygame.display.init()
            pygame.display.set_caption("gridnoise")
            screen = pygame.display.set_mode(size)
        if self._clock is None:
            self._clock = pygame.time.Clock()
        pygame.surfarray.blit_array(screen, picture.swapaxes(0, 1))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(fps)

    def close(self) -> None:
        """Close the window, if this object has shown anything."""
        if self._clock is not None:
            import pygame

            pygame.display.quit()
            self._clock = None

    def __reduce__(self) -> tuple[object, ...]:
        return Window, ()

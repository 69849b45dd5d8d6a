"""A study's texts: reading them from its file, and turning them into HTML that is safe to show."""

import functools
from typing import Any

from markdown_it import MarkdownIt

from gridnoise_gym.core import checks
from gridnoise_gym.experiments import config

# Neither passes HTML through. An indented line is no code, and an image would ask another host.
FORMATS = {
    "markdown": MarkdownIt("js-default", {"breaks": True}).disable(["code", "image"]),
    "plain": MarkdownIt("zero", {"breaks": True}).enable("newline"),
}


def words(name: str, value: Any) -> str:
    """`value`, which must be text that is not blank."""
    if value is None or not config.text(name, value).strip():
        raise checks.GridnoiseError(f'{name} needs some text, as in {name} = "...".')
    return str(value).strip()


def word_list(name: str, value: Any) -> list[str]:
    """A list of such texts, no two alike."""
    found = config.each(name, value, lambda entry: words("it", entry))
    config.distinct(name, found)
    return found


@functools.lru_cache(maxsize=1024)
def html(text: str, text_format: str) -> str:
    """The text as HTML."""
    return str(FORMATS[text_format].render(text))

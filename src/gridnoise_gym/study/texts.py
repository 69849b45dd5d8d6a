"""A study's texts: reading them from its file, and turning them into HTML that is safe to show."""

import functools

from markdown_it import MarkdownIt

from gridnoise_gym.core import checks
from gridnoise_gym.experiments import config

# Neither format lets HTML through. An indented line is not shown as code, and images are off
# because a browser would fetch them from another host.
FORMATS = {
    "markdown": MarkdownIt("js-default", {"breaks": True}).disable(["code", "image"]),
    "plain": MarkdownIt("zero", {"breaks": True}).enable("newline"),
}


def words(name: str, value: object) -> str:
    """Return the text of the key `name` without the spaces around it, and raise if it is blank."""
    if value is None or not config.text(name, value).strip():
        raise checks.GridnoiseError(f'{name} needs some text, as in {name} = "...".')
    return str(value).strip()


def word_list(name: str, value: object) -> list[str]:
    """Return the texts that the key `name` lists, and raise if one is blank or stands twice."""
    found = config.each(name, value, lambda entry: words("it", entry))
    config.distinct(name, found)
    return found


@functools.lru_cache(maxsize=1024)
def html(text: str, text_format: str) -> str:
    """Render one of a study's texts, written in Markdown or as plain text, as safe HTML."""
    return str(FORMATS[text_format].render(text))

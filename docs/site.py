"""What the site adds to the Markdown: the README as its first page, the examples, and the API."""

import dataclasses
import importlib
import json
import pkgutil
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

from gridnoise_gym.noise import FIELDS

ROOT = Path(__file__).parents[1]
_API_ROW = re.compile(r"^\| `(\S+)` \| (.*?) \|", re.MULTILINE)
_NAME = re.compile(r"`(\w+)`")
# Browsers start no worker from a file of the site's folder, but do from its text. The theme's own
# remedy is a script from the internet.
_SEARCH_WORKER = """
if (location.protocol === "file:") {
  const source = URL.createObjectURL(new Blob([SOURCE], { type: "text/javascript" }));
  Worker = class extends Worker { constructor() { super(source); } };
}
"""


def on_config(config):
    config.extra["polyfills"] = ["search/worker.js"]


def on_files(files, config):
    readme = (ROOT / "README.md").read_text().replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=readme))
    changes = (ROOT / "CHANGELOG.md").read_text().replace("](docs/", "](")
    files.append(File.generated(config, "CHANGELOG.md", content=changes))
    for path in ROOT.glob("examples/*.py"):
        files.append(File.generated(config, f"examples/{path.name}.txt", abs_src_path=str(path)))
    (worker,) = (file for file in files if re.search(r"workers/search.*\.js$", file.src_uri))
    script = _SEARCH_WORKER.replace("SOURCE", json.dumps(worker.content_string))
    files.append(File.generated(config, "search/worker.js", content=script))


def on_page_markdown(markdown, page, config, files):
    markdown = re.sub(r"\]\(\.\./(examples/\w+\.py)\)", r"](\1.txt)", markdown)
    markdown = re.sub(r"!\[[^]]*\]\((images/[^)]+)\)", r"[\g<0>](\1)", markdown)  # to full size
    markdown = markdown.replace("](../README.md", "](index.md").replace(
        "](../CHANGELOG", "](CHANGELOG"
    )
    # A search for a field of the context, or for one of our terms, leads first to its definition.
    if page.file.src_uri == "noise.md":
        page.meta["tags"] = list(FIELDS)
    if page.file.src_uri == "glossary.md":
        terms = re.findall(r"^\| (?!Term|Name)(\w[\w ,]*) \|", markdown, re.MULTILINE)
        page.meta["tags"] = [term for term in terms if term.lower() not in FIELDS]
    return _with_signatures(markdown) if page.file.src_uri == "api.md" else markdown


def on_page_content(html, page, config, files):
    """Keep each interval of a table whole, so that a line can break only before it."""
    return re.sub(r"(?<=\d )(\[[-\d.]+, [-\d.]+\]|± [\d.]+)(?=</td>)", r"<span>\1</span>", html)


def _with_signatures(markdown):
    """Add an entry for each function and class in the page's table, and link the table to it."""
    entries = {}

    def link(module, name):
        value = getattr(importlib.import_module(module), name)
        if not callable(value):
            return f"`{name}`"
        path = f"{value.__module__}.{name}"
        if not any(path in paths for paths in entries.values()):
            entries.setdefault(module, []).append(path)
        return f"[`{name}`][{path}]"

    def row(match):
        return f"| `{match[1]}` | {_NAME.sub(lambda name: link(match[1], name[1]), match[2])} |"

    lines = [_API_ROW.sub(row, markdown)]
    for module, paths in entries.items():
        lines += [f"## `{module}`", *(f"::: {path}" for path in paths)]
    return "\n\n".join(lines)


class PlainDefaults(griffe.Extension):
    """Shows the value of a dataclass's default, in place of the call that declares it."""

    def on_attribute_instance(self, *, attr, **_):
        if "dataclass" in attr.parent.labels and isinstance(attr.value, griffe.ExprCall):
            owner = pkgutil.resolve_name(attr.parent.path)
            for field in dataclasses.fields(owner):
                if field.name == attr.name and field.default is not dataclasses.MISSING:
                    attr.value = repr(field.default)

"""A report as one self-contained HTML page. All text that is added to it is escaped."""

import base64
import contextlib
import io
import json
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from html import escape
from pathlib import Path
from typing import Any, Self

import matplotlib
import matplotlib.backends.backend_agg
import matplotlib.backends.backend_pdf  # Otherwise each fork that draws would load it again.
import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.core.files import replacing
from gridnoise_gym.core.version import __version__
from gridnoise_gym.report.background import Background
from gridnoise_gym.report.plots import STYLE

_CSS = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2330; background: #fff;
       max-width: 78rem; margin: 2rem auto; padding: 0 1rem; }
body > :not(.table) { max-width: 64rem; }
h1 { line-height: 1.2; } h2 { margin-top: 2.5rem; }
.finding { font-size: 1.15rem; font-weight: 600; padding-left: 1rem;
           border-left: 4px solid #0072b2; }
figure { margin: 1.5rem 0; } img { max-width: 100%; cursor: zoom-in; }
figure label { display: block; overflow-x: auto; } figure input { position: absolute; opacity: 0; }
figure :checked + img { max-width: none; cursor: zoom-out; }
figure :focus-visible + img { outline: 2px solid #0072b2; outline-offset: -2px; }
figcaption, footer { color: #555e70; font-size: 0.9rem; }
/* A shadow marks each side that hides columns. At the ends, white covers scroll over it. */
.table, pre { overflow-x: auto; margin: 1rem 0; background:
  linear-gradient(90deg, #fff 50%, #fff0) left / 3rem 100% local no-repeat,
  linear-gradient(270deg, #fff 50%, #fff0) right / 3rem 100% local no-repeat,
  linear-gradient(90deg, #0006, #0000) left / 1.2rem 100% scroll no-repeat,
  linear-gradient(270deg, #0006, #0000) right / 1.2rem 100% scroll no-repeat; }
::-webkit-scrollbar { height: 8px; width: 10px; background: #e3e6ec; }
::-webkit-scrollbar-thumb { background: #7a8190; border-radius: 4px; }
table { border-collapse: collapse; font-size: 0.9rem; font-variant-numeric: tabular-nums; }
th, td { padding: 0.2rem 0.6rem; text-align: right; border-bottom: 1px solid #e3e6ec; }
th { border-bottom: 2px solid #1d2330; } td span { white-space: nowrap; }
/* The labels of the rows stay in view. On a narrow screen, several are joined into one. */
.key { position: sticky; left: 0; background: #f4f5f8; max-width: 40vw; overflow-wrap: break-word; }
@media (max-width: 60rem) { .joined { display: table-cell; } .part { display: none; } }
.marked td { font-weight: 600; background: #fff4cf; }
dl { display: grid; grid-template-columns: fit-content(30%) 1fr; gap: 0.3rem 1rem; }
dt { font-weight: 600; } dd { margin: 0; } .finding, dt { overflow-wrap: break-word; }
@media (max-width: 36rem) { dl { display: block; } dd { margin: 0 0 0.5rem 1rem; } }
details, footer { margin-top: 2rem; }
"""


def _as_cell(value: object) -> str:
    """Format a value as the HTML of a table's cell, with no line break inside an interval."""
    text = "" if pd.isna(value) else f"{value:zg}" if isinstance(value, float) else str(value)
    return re.sub(r"± \S+|\[\S+, \S+\]|[\d.]+e[-+]\d+", r"<span>\g<0></span>", escape(text))


def _row(tag: str, cells: list[str], keys: int, is_marked: bool = False) -> str:
    """Return the HTML of a table's row. Its first `keys` cells are labels that stay in view."""
    marked = [(' class="key"', cells[0])]
    if keys > 1:
        marked = [
            (' class="key joined" hidden', "&nbsp;· ".join(cells[:keys])),
            (' class="key part"', cells[0]),
            *((' class="part"', cell) for cell in cells[1:keys]),
        ]
    marked += [("", cell) for cell in cells[keys:]]
    start = '<tr class="marked">' if is_marked else "<tr>"
    return f"{start}{''.join(f'<{tag}{marks}>{cell}</{tag}>' for marks, cell in marked)}</tr>"


class Page:
    """Collects a report inside a `with` block, and writes it at the end of the block."""

    def __init__(self, folder: Path, title: str, workers: int = 1) -> None:
        self.path = folder / "report.html"
        self._title = escape(title)
        self._parts: list[str | tuple[str, str]] = []  # HTML, or a picture's file and caption
        self._findings: list[str] = []
        self._background = Background(workers)
        self._drawing = contextlib.ExitStack()

    def heading(self, text: str) -> None:
        """Begin a new section of the report with this heading."""
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def finding(self, text: str) -> None:
        """Add a main result. Findings stand at the top of the page, whenever they are added."""
        self._findings.append(f'<p class="finding">{escape(text)}</p>')

    def paragraph(self, text: str) -> None:
        """Add a paragraph of text to the report. Empty text adds nothing."""
        if text:
            self._parts.append(f"<p>{escape(text)}</p>")

    def terms(self, meanings: Mapping[str, str]) -> None:
        """Add a glossary to the report, from a mapping of terms to their explanations."""
        items = (f"<dt>{escape(k)}</dt><dd>{escape(v)}</dd>" for k, v in meanings.items())
        self._parts.append(f"<dl>{''.join(items)}</dl>")

    def table(self, frame: pd.DataFrame, marked: Collection[int] = ()) -> None:
        """Add a table, with the sentences of `frame.attrs["notes"]` below it.

        The first columns that tell its rows apart stay in view as it scrolls. The rows at the
        positions in `marked` stand out.
        """
        cells = frame.astype(object).map(_as_cell)
        counts = range(1, frame.shape[1])
        keys = next((n for n in counts if not cells.iloc[:, :n].duplicated().any()), 1)
        head = _row("th", [escape(str(name)) for name in frame], keys)
        rows = enumerate(cells.to_numpy().tolist())
        body = "\n".join(_row("td", row, keys, place in marked) for place, row in rows)
        self._parts.append(
            f'<div class="table" tabindex="0"><table><thead>{head}</thead><tbody>\n{body}\n'
            "</tbody></table></div>"
        )
        self.paragraph(" ".join(frame.attrs.get("notes", ())))

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        """Add a Matplotlib figure to the report, and save it as `figures/NAME.png` and `.pdf`."""

        def draw() -> bytes:
            png, pdf = io.BytesIO(), io.BytesIO()
            figure.savefig(png, format="png", dpi=130)
            figure.set_layout_engine(None)  # laying out again would take as long as drawing
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            self._save(f"{name}.pdf", pdf.getvalue())
            return png.getvalue()

        self.image(f"{name}.png", draw, caption)

    def image(self, file_name: str, draw: Callable[[], bytes], caption: str) -> None:
        """Add the PNG or the GIF that `draw` returns, and save it under `figures/`."""
        self._background.start(lambda: self._save(file_name, draw()))
        self._parts.append((file_name, caption))

    def _picture(self, file_name: str, caption: str) -> str:
        """Return the HTML that embeds a saved picture in the page, with its caption."""
        data = (self.path.parent / "figures" / file_name).read_bytes()
        source = f"data:image/{Path(file_name).suffix[1:]};base64,{base64.b64encode(data).decode()}"
        return (
            f'<figure><label><input type="checkbox" aria-label="Show at full size">'
            f'<img src="{source}" alt="{escape(caption)}"></label><figcaption>{escape(caption)} '
            f'Tap it for full size, or open <a href="figures/{escape(file_name)}">the file</a>.'
            "</figcaption></figure>"
        )

    def configuration(self, settings: dict[str, Any]) -> None:
        """Add an experiment's settings to the report as JSON, in a section that is folded away."""
        text = escape(json.dumps(settings, indent=2, ensure_ascii=False))
        self._parts.append(f"<details><summary>Configuration</summary><pre>{text}</pre></details>")

    def _save(self, file_name: str, data: bytes) -> None:
        folder = self.path.parent / "figures"
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / file_name) as file:
            file.write(data)

    def __enter__(self) -> Self:
        self._drawing.enter_context(matplotlib.rc_context(STYLE))
        self._drawing.enter_context(warnings.catch_warnings())
        # If the figures' font lacks a letter of a name, the page's text still shows the name.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._drawing:
            self._background.wait()
        if failure is not None:
            return
        lines = [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{self._title}</title><style>{_CSS}</style><h1>{self._title}</h1>",
            *self._findings,
            *(part if isinstance(part, str) else self._picture(*part) for part in self._parts),
            f"<footer>gridnoise-gym {__version__}</footer></html>\n",
        ]
        with replacing(self.path) as file:
            file.write("\n".join(lines).encode())

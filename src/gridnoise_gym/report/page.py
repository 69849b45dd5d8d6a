"""A report as one self-contained HTML page. All text that is added to it is escaped."""

import base64
import contextlib
import io
import json
import re
import tempfile
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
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
from gridnoise_gym.report.panels import WIDE, Panel
from gridnoise_gym.report.plots import STYLE, gallery

_LARGE = 900  # A picture of more pixels across, such as a board of 15 cells, gets more room.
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
.numbers { display: grid; grid-template-columns: repeat(auto-fit, minmax(6.5rem, 1fr));
           gap: 0.5rem; margin: 1.5rem 0; }
.numbers div { background: #f4f5f8; border-radius: 6px; padding: 0.5rem 0.7rem; color: #555e70;
               font-size: 0.85rem; }
.numbers b { display: block; color: #1d2330; font-size: 1.25rem; }
.numbers span { font-size: 0.85rem; font-weight: 400; white-space: nowrap; }
.panels { display: grid; grid-template-columns: repeat(4, 1fr); gap: 1rem; margin: 0.7rem 0; }
.panels.wide, .beside { display: grid; grid-template-columns: 1fr 1fr; gap: 1rem; }
.panels.strips { grid-template-columns: 1fr; }
.panels div { font-size: 0.85rem; line-height: 1.35; min-width: 0; } .beside figure { margin: 0; }
.panels img { width: 100%; border-radius: 6px; cursor: auto; } .panels b { display: block; }
@media (max-width: 44rem) { .panels { grid-template-columns: 1fr 1fr; }
                            .panels.wide, .beside { grid-template-columns: 1fr; } }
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


def _embedded(data: bytes, kind: str) -> str:
    """Return the address that holds a picture's own bytes. `kind` is "png" or "gif"."""
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _grid(panels: Sequence[Panel]) -> str:
    """Return the HTML of some panels, which take fewer columns on a narrow screen."""
    cells, ratio, is_large = [], 1.0, False
    for panel in panels:
        picture, png = panel.draw(), io.BytesIO()
        picture.save(png, "PNG")
        ratio, is_large = picture.width / picture.height, picture.width > _LARGE
        title, text = escape(panel.title), escape(panel.text).replace("\n", "<br>")
        image = f'<img src="{_embedded(png.getvalue(), "png")}" alt="{title}">'
        cells.append(f"<div>{image}<b>{title}</b>{text}</div>")
    form = "strips" if ratio >= 2 * WIDE else "wide" if ratio >= WIDE or is_large else ""
    return f'<div class="panels {form}">{"".join(cells)}</div>'


class Page:
    """Collects a report inside a `with` block, and writes it at the end of the block.

    Args:
        folder: It gets `report.html`, and each figure as a file under `figures/`.
        title: The page's title.
        workers: The processes that draw figures.
        only_file: Another name for the page, which is then all that is written.
    """

    def __init__(self, folder: Path, title: str, workers: int = 1, only_file: str = "") -> None:
        self.path, self._is_alone = folder / (only_file or "report.html"), bool(only_file)
        self._figures = folder / "figures"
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

    def numbers(self, values: Mapping[str, str]) -> None:
        """Add a row of headline figures, from a mapping of their names to their values."""
        tiles = (f"<div><b>{_as_cell(v)}</b>{escape(k)}</div>" for k, v in values.items())
        self._parts.append(f'<div class="numbers">{"".join(tiles)}</div>')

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

    def figure(self, name: str, figure: Figure, caption: str | None) -> None:
        """Add a Matplotlib figure to the report, and save it as `figures/NAME.png` and `.pdf`.

        Without a caption it is only saved.
        """

        def draw() -> bytes:
            png, pdf = io.BytesIO(), io.BytesIO()
            figure.savefig(png, format="png", dpi=130)
            figure.set_layout_engine(None)  # laying out again would take as long as drawing
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            self._save(f"{name}.pdf", pdf.getvalue())
            return png.getvalue()

        self.image(f"{name}.png", draw, caption)

    def image(self, file_name: str, draw: Callable[[], bytes], caption: str | None) -> None:
        """Save the PNG or the GIF that `draw` returns under `figures/`, and add it if captioned."""
        self._background.start(lambda: self._save(file_name, draw()))
        if caption is not None:
            self._parts.append((file_name, caption))

    def panels(self, name: str, groups: Mapping[str, Sequence[Panel]], caption: str) -> None:
        """Add named groups of small pictures, and save them all as the figure `name`.

        A group whose name is empty gets no label.
        """
        parts = []
        for label, group in groups.items():
            parts += [f"<b>{escape(label)}</b>" if label else "", _grid(group)]
        link = ""
        if not self._is_alone:
            self.figure(name, gallery(groups), None)
            link = f' Open them as <a href="figures/{escape(name)}.png">one file</a>.'
        caption = f"<figcaption>{escape(caption)}{link}</figcaption>"
        self._parts.append(f"<figure>{''.join(parts)}{caption}</figure>")

    @contextlib.contextmanager
    def side_by_side(self) -> Iterator[None]:
        """Put the figures of a `with` block in two columns, on a screen that is wide enough."""
        self._parts.append('<div class="beside">')
        yield
        self._parts.append("</div>")

    def _picture(self, file_name: str, caption: str) -> str:
        """Return the HTML that embeds a saved picture in the page, with its caption."""
        source = _embedded((self._figures / file_name).read_bytes(), Path(file_name).suffix[1:])
        link = (
            ""
            if self._is_alone
            else f', or open <a href="figures/{escape(file_name)}">the file</a>'
        )
        return (
            f'<figure><label><input type="checkbox" aria-label="Show at full size">'
            f'<img src="{source}" alt="{escape(caption)}"></label><figcaption>{escape(caption)} '
            f"Tap it for full size{link}.</figcaption></figure>"
        )

    def configuration(self, settings: dict[str, Any]) -> None:
        """Add an experiment's settings to the report as JSON, in a section that is folded away."""
        text = escape(json.dumps(settings, indent=2, ensure_ascii=False))
        self._parts.append(f"<details><summary>Configuration</summary><pre>{text}</pre></details>")

    def _save(self, file_name: str, data: bytes) -> None:
        self._figures.mkdir(parents=True, exist_ok=True)
        with replacing(self._figures / file_name) as file:
            file.write(data)

    def __enter__(self) -> Self:
        if self._is_alone:
            self._figures = Path(self._drawing.enter_context(tempfile.TemporaryDirectory()))
        self._drawing.enter_context(matplotlib.rc_context(STYLE))
        self._drawing.enter_context(warnings.catch_warnings())
        # If the figures' font lacks a letter of a name, the page's text still shows the name.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._drawing:
            self._background.wait()
            if failure is None:
                self._write()

    def _write(self) -> None:
        lines = [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{self._title}</title><style>{_CSS}</style><h1>{self._title}</h1>",
            *self._findings,
            *(part if isinstance(part, str) else self._picture(*part) for part in self._parts),
            f"<footer>gridnoise-gym {__version__}</footer></html>\n",
        ]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as file:
            file.write("\n".join(lines).encode())

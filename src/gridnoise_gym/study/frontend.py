"""What anyone may fetch: the page's files, and the texts of its first screen."""

from pathlib import Path

from gridnoise_gym.experiments.env_entries import make_env
from gridnoise_gym.study import endings, texts
from gridnoise_gym.study.database import Database
from gridnoise_gym.study.screens import Json, screen_of

_FRAME = Path(__file__).with_name("page")
# These scripts are joined into one module, so each can use the names of those before it.
_SCRIPTS = (
    *("dom", "api", "link", "input", "focus", "menu", "screens", "board"),
    *("words", "play", "forms", "ending", "consent"),
)
_STYLES = ("page", "play", "board")


def files(study: Json) -> dict[str, tuple[bytes, str]]:
    """Build the HTML, CSS and JavaScript of a study's page, with their media types, by route.

    The scripts and styles of the study's own screens are included.
    """
    tasks = (make_env(entry["env"]).get_wrapper_attr("task") for entry in study["envs"])
    screens = {screen.kind: screen for screen in map(screen_of, tasks)}.values()
    scripts = [
        *((_FRAME / f"{name}.js").read_bytes() for name in _SCRIPTS),
        *(b"{\n%b\n}\n" % each.script.read_bytes() for each in screens if each.script),
        (_FRAME / "main.js").read_bytes(),
    ]
    styles = [_FRAME / f"{name}.css" for name in _STYLES] + [each.style for each in screens]
    return {
        "/": ((_FRAME / "index.html").read_bytes(), "text/html"),
        "/page.css": (b"\n".join(path.read_bytes() for path in styles if path), "text/css"),
        "/page.js": (b"\n".join(scripts), "text/javascript"),
    }


def welcome(store: Database) -> Json:
    """Return the texts and settings of a study that a visitor may see before they have joined.

    The only ending among them is that for declining to take part.
    """
    study, shown = store.study, ("consent", "instructions", "contact")
    settings = "title", "id_parameters", "agreements", "log_focus", "turk_submit_to"
    code = endings.fixed_code(study, endings.DECLINED)
    return {key: study[key] for key in (*shown, *settings)} | {
        "key": store.key,
        "is_stored": bool(store.rows("PRAGMA database_list")[0]["file"]),  # free play is in memory
        "html": {key: texts.html(study[key] or "", study["text_format"]) for key in shown},
        "declined": endings.describe(study, endings.DECLINED, code),
    }

"""Reading and checking a study's file."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gridnoise_gym.core import catalogue, checks
from gridnoise_gym.experiments import conditions, config, env_entries
from gridnoise_gym.noise import completed
from gridnoise_gym.study import endings, forms, texts
from gridnoise_gym.study.game import Game
from gridnoise_gym.study.screens import BoardScreen, Json, Screen
from gridnoise_gym.study.texts import words

MAX_PACE = 20
MAX_GAMES = 10**6
_MAX_BLOCKS = 1000

DEFAULTS: Json = {
    "title": None,
    "consent": None,
    "instructions": "",
    "seed": 0,
    "minutes": None,
    "envs_each": None,
    "levels_each": None,
    "completion_code": None,
    "id_parameters": ["participant", "PROLIFIC_PID", "workerId"],
    "envs": None,
    "levels": None,
    "text_format": "markdown",
    "agreements": ["I have read this, and I agree to take part."],
    "debrief": "",
    "contact": "",
    "endings": {},
    "require_id": False,
    "stored_parameters": [],
    "turk_submit_to": ["https://www.mturk.com", "https://workersandbox.mturk.com"],
    "quiz": None,
    "questionnaires": [],
    "log_focus": False,
    "announce_noise": True,
}
# These stand at the top of the file for all envs, or in an entry of `envs` for that one.
ENTRY_DEFAULTS: Json = {"games": 1, "pace": 0, "deadline": None, "early_turns": False}
# The keys of an entry of `envs` that are not arguments of the env.
_STUDY_KEYS = (*ENTRY_DEFAULTS, "instructions", "practice")


def load_study(name_or_path: str | Path) -> Json:
    """The settings of a built-in study or of a TOML file, checked, with all defaults filled in."""
    path = config.find_file("study", name_or_path, catalogue.built_in_files("studies"))
    with config.within(str(name_or_path)):
        return build_study(config.read_toml(path), path.parent)


def earlier_editions(name: str) -> Iterator[Json]:
    """A built-in study as earlier releases had it, for the databases that they began."""
    if path := catalogue.built_in_files("studies").get(name):
        yield from map(load_study, sorted(path.parent.glob(f"edition-*/{path.name}")))


def build_study(given: Json, folder: Path = Path()) -> Json:
    """As `load_study`, from the contents of a file in `folder`."""
    study = DEFAULTS | ENTRY_DEFAULTS | config.table(given, DEFAULTS | ENTRY_DEFAULTS)
    for key in ("title", "consent"):
        study[key] = words(key, study[key])
    study |= _read_recruiting(study)
    checks.integer("seed", study["seed"], 0)
    if study["minutes"] is not None:
        study["minutes"] = checks.number("minutes", study["minutes"], 0.001, 10**4)
    if study["completion_code"] is not None:
        study["completion_code"] = words("completion_code", study["completion_code"])
    study["id_parameters"] = config.each(
        "id_parameters", study["id_parameters"], lambda name: words("it", name)
    )
    shared = _read_play({key: study.pop(key) for key in ENTRY_DEFAULTS})
    # With no levels, each env keeps the noise of its own entry.
    levels = [{}] if study["levels"] is None else conditions.read_levels(study["levels"])
    announce = study["announce_noise"]
    envs = config.each(
        "envs", study["envs"], lambda env: _read_entry(env, shared, levels, folder, announce)
    )
    config.distinct("envs", [entry["env"]["name"] for entry in envs])
    study.update(envs=envs, levels=levels)
    for key, whole in (("envs_each", envs), ("levels_each", levels)):
        count = len(whole) if study[key] is None else study[key]
        study[key] = checks.integer(key, count, 1, len(whole))
    if study["envs_each"] * study["levels_each"] > _MAX_BLOCKS:
        raise checks.GridnoiseError(
            f"a participant can play {_MAX_BLOCKS} blocks at most. Lower envs_each or levels_each."
        )
    return study


def free_play(env_id: str, arguments: Json, pace: float, seed: int) -> Json:
    """The study behind `gridnoise play`: one env, again and again, with no consent page."""
    for key in arguments.keys() & {"id", "name", "games", "pace", "instructions", "practice"}:
        raise checks.GridnoiseError(f"{key} is not an argument of an env.")
    own = {"id": env_id, "noise_seed": 0, **arguments}
    entry = _read_entry(own, ENTRY_DEFAULTS | {"games": MAX_GAMES, "pace": pace}, [{}], Path())
    return DEFAULTS | {
        "title": "Free play",  # a preset's id would give away its level
        "seed": checks.integer("seed", seed, 0),
        "id_parameters": [],
        "envs": [entry],
        "levels": [{}],
        "envs_each": 1,
        "levels_each": 1,
    }


def _read_recruiting(study: Json) -> Json:
    """The keys about what happens before and after the games."""
    found: Json = {"text_format": checks.choice("text_format", study["text_format"], texts.FORMATS)}
    for key in ("instructions", "debrief", "contact"):
        config.text(key, study[key])
    for key in ("require_id", "log_focus", "announce_noise"):
        found[key] = checks.flag(key, study[key])
    found["agreements"] = texts.word_list("agreements", study["agreements"])
    with config.within("endings"):
        found["endings"] = endings.read_endings(study["endings"])
    if study["quiz"] is not None:
        with config.within("quiz"):
            found["quiz"] = forms.read_quiz(study["quiz"])
    lists: dict[str, Callable[[Any], Any]] = {
        "stored_parameters": lambda name: words("it", name),
        "turk_submit_to": lambda address: endings.web_address("it", address).rstrip("/"),
        "questionnaires": forms.read_questionnaire,
    }
    for key, read in lists.items():
        found[key] = [] if study[key] == [] else config.each(key, study[key], read)
    config.distinct("questionnaires", [form["name"] for form in found["questionnaires"]])
    return found


def _read_play(given: Json) -> Json:
    pace = checks.number("pace", given["pace"], 0, MAX_PACE)
    if 0 < pace < 0.1:
        raise checks.GridnoiseError(f"pace must be 0, for turns, or at least 0.1; not {pace:g}.")
    deadline = given["deadline"]
    return {
        "games": checks.integer("games", given["games"], 1, MAX_GAMES),
        "pace": pace,
        "deadline": None if deadline is None else checks.number("deadline", deadline, 0.1, 600),
        "early_turns": checks.flag("early_turns", given["early_turns"]),
    }


def _read_entry(
    entry: Any, shared: Json, levels: list[Json], folder: Path, announce: bool = True
) -> Json:
    arguments = config.table_or_name(entry, "id")
    keys = arguments.keys() & set(_STUDY_KEYS)
    own = shared | {key: arguments.pop(key) for key in keys}
    if "obs_type" in arguments:
        raise checks.GridnoiseError("obs_type has no use here: people see the task's picture.")
    env = conditions.read_env(arguments, folder, levels)
    described, screen = _described(env, levels, own.get("instructions"), announce)
    play = _read_play(own)
    if play["deadline"] and not screen.takes_deadline:
        raise checks.GridnoiseError(
            f"{env['id']} has no trials that can be missed, so it takes no deadline."
        )
    if play["pace"] and not isinstance(screen, BoardScreen):
        raise checks.GridnoiseError(
            f"{env['id']} waits for each answer, so it is played in turns. Give it a pace of 0."
        )
    practice = None
    if "practice" in own:
        with config.within("practice"):
            practice = _read_practice(own["practice"], arguments, folder)
            practice |= _described(practice["env"], [{}], own.get("instructions"), announce)[0]
    return (
        play
        | described
        | {"env": env, "own_instructions": "instructions" in own, "practice": practice}
    )


def _described(
    env: Json, levels: list[Json], instructions: Any, announce: bool
) -> tuple[Json, Screen]:
    """An env's words for the player. They are the same at all levels, so they give none away."""
    jumps = slips = False
    for level in levels:
        game = _tried(env | level)
        jumps, slips = jumps or game.jumps, slips or game.slips
    notices = [game.screen.jump_notice] * jumps
    notices += ["What you choose may sometimes be replaced by something else."] * slips
    instructions = game.screen.instructions if instructions is None else instructions
    notice = " ".join([*notices, "That is part of the game."]) if notices and announce else ""
    return {"instructions": words("instructions", instructions), "notice": notice}, game.screen


def _read_practice(entry: Any, arguments: Json, folder: Path) -> Json:
    """Practice is clean unless it says otherwise. Its other keys replace arguments of the env."""
    changes = config.table(entry)
    games = checks.integer("games", changes.pop("games", 1), 1, MAX_GAMES)
    mark = changes.pop("pass_mark", None)
    for key in changes.keys() & {"id", "name", "obs_type"}:
        raise checks.GridnoiseError(f"{key} cannot be set here.")
    clean = arguments | completed({}, arguments) | {"mean": 0, "std": 0} | changes
    env = conditions.read_env(clean, folder)
    return {
        "games": games,
        "pass_mark": None if mark is None else checks.number("pass_mark", mark, -1e12, 1e12),
        "env": env,
    }


def _tried(env: Json) -> Game:
    """A game that has taken a step: its kernels are compiled before anyone waits for them."""
    game = Game(env["id"], env_entries.env_arguments(env))
    game.start(0)
    game.screen.show(game.now)
    game.step(game.screen.action(0))
    return game

"""Reading and checking a study's file."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import field_validator

from gridnoise_gym.core import catalogue, checks
from gridnoise_gym.experiments import conditions, config, env_entries
from gridnoise_gym.experiments.config import checked_by
from gridnoise_gym.noise import completed
from gridnoise_gym.study import endings, forms, texts
from gridnoise_gym.study.game import Game
from gridnoise_gym.study.screens import BoardScreen, Json, Screen
from gridnoise_gym.study.texts import word_list, words

MAX_PACE = 20
MAX_GAMES = 10**6
_MAX_BLOCKS = 1000
_ID_PARAMETERS = ["participant", "PROLIFIC_PID", "workerId"]
_AGREEMENT = "I have read this, and I agree to take part."
_MTURK_SITES = ["https://www.mturk.com", "https://workersandbox.mturk.com"]
_Words = Annotated[str, checked_by(words)]  # text that is not blank


def _read_list(key: str, value: object, read: Callable[[object], object]) -> list[object]:
    """Call `read` on each entry of a key of the study's file that may also be an empty list."""
    return [] if value == [] else config.each(key, value, read)


def _read_name(entry: object) -> str:
    return words("it", entry)


def _read_site(entry: object) -> str:
    return endings.web_address("it", entry).rstrip("/")


class _Play(config.Section):
    """The keys that stand at the top of a study's file for all envs, or in one entry of `envs`."""

    games: Annotated[int, config.whole(1, MAX_GAMES)] = 1
    pace: Annotated[float, config.number(0, MAX_PACE)] = 0
    deadline: Annotated[float, config.number(0.1, 600)] | None = None
    early_turns: bool = False

    @field_validator("pace")
    @classmethod
    def _check_pace(cls, pace: float) -> float:
        if 0 < pace < 0.1:
            raise checks.GridnoiseError(
                f"pace must be 0, for turns, or at least 0.1; not {pace:g}."
            )
        return pace


class _StudyFile(_Play):
    """The keys at the top of a study's file. `build_study` checks those of the type `object`."""

    title: _Words
    consent: _Words
    instructions: str = ""
    seed: Annotated[int, config.whole(0)] = 0
    minutes: Annotated[float, config.number(0.001, 10**4)] | None = None
    envs_each: object = None
    levels_each: object = None
    completion_code: _Words | None = None
    id_parameters: Annotated[Sequence[str], checked_by(config.each, _read_name)] = _ID_PARAMETERS
    envs: object
    levels: object = None
    text_format: Annotated[str, checked_by(checks.choice, texts.FORMATS)] = "markdown"
    agreements: Annotated[Sequence[str], checked_by(word_list)] = [_AGREEMENT]
    debrief: str = ""
    contact: str = ""
    endings: object = {}
    require_id: bool = False
    stored_parameters: Annotated[Sequence[str], checked_by(_read_list, _read_name)] = []
    turk_submit_to: Annotated[Sequence[str], checked_by(_read_list, _read_site)] = _MTURK_SITES
    quiz: object = None
    questionnaires: Annotated[Sequence[Json], checked_by(_read_list, forms.read_questionnaire)] = []
    log_focus: bool = False
    announce_noise: bool = True


ENTRY_DEFAULTS = _Play.defaults()
DEFAULTS = {key: each for key, each in _StudyFile.defaults().items() if key not in ENTRY_DEFAULTS}
# The keys of an entry of `envs` that are not arguments of the env.
_STUDY_KEYS = (*ENTRY_DEFAULTS, "instructions", "practice")


def load_study(name_or_path: str | Path) -> Json:
    """Read and check a built-in study or a TOML file, and return its settings with all defaults."""
    path = config.find_file("study", name_or_path, catalogue.built_in_files("studies"))
    with config.within(str(name_or_path)):
        return build_study(config.read_toml(path), path.parent)


def earlier_editions(name: str) -> Iterator[Json]:
    """Yield a built-in study's settings as earlier releases had them, to open their databases."""
    if path := catalogue.built_in_files("studies").get(name):
        yield from map(load_study, sorted(path.parent.glob(f"edition-*/{path.name}")))


def build_study(given: Json, folder: Path = Path()) -> Json:
    """Check the contents of a study's file, and return its settings with all defaults filled in.

    Paths in the file start from `folder`.
    """
    study = _StudyFile.read(given).model_dump()
    with config.within("endings"):
        study["endings"] = endings.read_endings(study["endings"])
    if study["quiz"] is not None:
        with config.within("quiz"):
            study["quiz"] = forms.read_quiz(study["quiz"])
    config.distinct("questionnaires", [form["name"] for form in study["questionnaires"]])
    shared = {key: study.pop(key) for key in ENTRY_DEFAULTS}
    # With no levels, each env keeps the noise of its own entry.
    levels = [{}] if study["levels"] is None else conditions.read_levels(study["levels"])
    announce = study["announce_noise"]
    envs = config.each(
        "envs", study["envs"], lambda env: _read_entry(env, shared, levels, folder, announce)
    )
    config.distinct("envs", [entry["env"]["name"] for entry in envs])
    study.update(envs=envs, levels=levels)
    for key, listed in (("envs_each", envs), ("levels_each", levels)):
        count = len(listed) if study[key] is None else study[key]
        study[key] = checks.integer(key, count, 1, len(listed))
    if study["envs_each"] * study["levels_each"] > _MAX_BLOCKS:
        raise checks.GridnoiseError(
            f"a participant can play {_MAX_BLOCKS} blocks at most. Lower envs_each or levels_each."
        )
    return study


def free_play(env_id: str, arguments: Json, pace: float, seed: int) -> Json:
    """Return the study behind `gridnoise play`: one env, again and again, with no consent page."""
    if wrong := arguments.keys() & {"id", "name", "games", "pace", "instructions", "practice"}:
        raise checks.GridnoiseError(f"{min(wrong)} is not an argument of an env.")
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


def _read_entry(
    entry: object, shared: Json, levels: list[Json], folder: Path, announce: bool = True
) -> Json:
    """Check one entry of a study's `envs`, and return its env, its words and its rules of play.

    `shared` holds the rules of play from the top of the file, which the entry may replace.
    """
    arguments = config.table_or_name(entry, "id")
    keys = arguments.keys() & set(_STUDY_KEYS)
    own = shared | {key: arguments.pop(key) for key in keys}
    if "obs_type" in arguments:
        raise checks.GridnoiseError("obs_type has no use here: people see the task's picture.")
    env = conditions.read_env(arguments, folder, levels)
    described, screen = _described(env, levels, own.get("instructions"), announce)
    play = _Play.read({key: own[key] for key in ENTRY_DEFAULTS}).model_dump()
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
    env: Json, levels: list[Json], instructions: object, announce: bool
) -> tuple[Json, Screen]:
    """Return the instructions and the notice about noise that players get, and the env's screen.

    The words are the same at all noise levels, so that they give no level away.
    """
    jumps = slips = False
    for level in levels:
        game = _tried(env | level)
        jumps, slips = jumps or game.jumps, slips or game.slips
    notices = [game.screen.jump_notice] if jumps else []
    if slips:
        notices.append("What you choose may sometimes be replaced by something else.")
    instructions = game.screen.instructions if instructions is None else instructions
    notice = " ".join([*notices, "That is part of the game."]) if notices and announce else ""
    return {
        "instructions": words("instructions", instructions),
        "notice": notice,
    }, game.screen


def _read_practice(entry: object, arguments: Json, folder: Path) -> Json:
    """Check the table `practice` of an env, and return its games, its pass mark and its env.

    The table's other keys replace arguments of the env. It has no noise unless they set some.
    """
    changes = config.table(entry)
    games = checks.integer("games", changes.pop("games", 1), 1, MAX_GAMES)
    mark = changes.pop("pass_mark", None)
    if wrong := changes.keys() & {"id", "name", "obs_type"}:
        raise checks.GridnoiseError(f"{min(wrong)} cannot be set here.")
    clean = arguments | completed({}, arguments) | {"mean": 0, "std": 0} | changes
    env = conditions.read_env(clean, folder)
    return {
        "games": games,
        "pass_mark": None if mark is None else checks.number("pass_mark", mark, -1e12, 1e12),
        "env": env,
    }


def _tried(env: Json) -> Game:
    """Start a game and take one step, so that its kernels are compiled before anyone plays."""
    game = Game(env["id"], env_entries.env_arguments(env))
    game.start(0)
    game.screen.show(game.now)
    game.step(game.screen.action(0))
    return game

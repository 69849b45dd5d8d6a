"""A study's forms: its questionnaires, and its quiz, which has right answers and must be passed."""

from collections.abc import Callable
from typing import Any

from gridnoise_gym.core import checks
from gridnoise_gym.experiments import config
from gridnoise_gym.study import texts
from gridnoise_gym.study.screens import Json

QUIZ = "quiz"
START, AFTER_PRACTICE, END = "start", "after_practice", "end"
MAX_QUESTIONS = 100
MAX_TEXT = 1000  # characters in an answer
_LARGEST = 1e12
_KEYS = {"choice": ("options",), "number": ("min", "max"), "text": ()}


def read_quiz(entry: object) -> Json:
    """Check the table `quiz` of a study's file, and return it as a form with all its defaults."""
    own = config.table(entry, ("title", "text", "when", "attempts", "questions"))
    defaults = {"name": QUIZ, "title": "Check your understanding", "when": START}
    form = _read_form(defaults | own, (START, AFTER_PRACTICE), _read_quiz_question)
    return form | {"attempts": checks.integer("attempts", own.get("attempts", 2), 1, 100)}


def read_questionnaire(entry: object) -> Json:
    """Check an entry of a study's `questionnaires`, and return it as a form with its defaults."""
    own = config.table(entry, ("name", "title", "text", "when", "questions"))
    if texts.words("name", own.get("name")) == QUIZ:
        raise checks.GridnoiseError(f"the name {QUIZ!r} is kept for the quiz. Choose another.")
    defaults = {"title": "A few questions", "when": END}
    return _read_form(defaults | own, (START, AFTER_PRACTICE, END), _read_question)


def _read_form(own: Json, times: tuple[str, ...], read: Callable[[object], Json]) -> Json:
    questions: list[Json] = config.each("questions", own.get("questions"), read)
    checks.integer("the number of questions", len(questions), 1, MAX_QUESTIONS)
    for number, question in enumerate(questions, 1):
        question["name"] = texts.words("name", question.get("name", f"q{number}"))
    config.distinct("questions", [question["name"] for question in questions])
    return {
        "name": texts.words("name", own["name"]),
        "title": texts.words("title", own["title"]),
        "text": config.text("text", own.get("text", "")),
        "when": checks.choice("when", own["when"], times),
        "questions": questions,
    }


def _read_question(entry: object) -> Json:
    own = config.table(entry)
    kind = checks.choice("type", own.get("type", "choice" if "options" in own else "text"), _KEYS)
    config.table(own, ("name", "question", "type", "required", *_KEYS[kind]))
    own["question"] = texts.words("question", own.get("question"))
    if kind == "choice":
        options = config.each("options", own.get("options"), _option)
        own["options"] = texts.word_list("options", options)
        checks.integer("the number of options", len(options), 2, 300)
    elif kind == "number":
        own["min"] = checks.number("min", own.get("min", -_LARGEST), -_LARGEST, _LARGEST)
        own["max"] = checks.number("max", own.get("max", _LARGEST), own["min"], _LARGEST)
    return own | {"type": kind, "required": checks.flag("required", own.get("required", False))}


def _option(value: object) -> object:
    """Turn a number among a question's options into text, so a scale can be `[1, 2, 3]`."""
    return str(value) if type(value) in (int, float) else value


def _read_quiz_question(entry: object) -> Json:
    own = config.table(entry, ("name", "question", "options", "answer", "hint"))
    answer, hint = own.pop("answer", None), config.text("hint", own.pop("hint", ""))
    question = _read_question(own | {"type": "choice", "required": True})
    answer = checks.choice("answer", texts.words("answer", _option(answer)), question["options"])
    return question | {"answer": answer, "hint": hint}


def forms_at(study: Json, *times: str) -> list[Json]:
    """Return the forms that a study shows at these times, in the order in which they come.

    The quiz comes after the questionnaires of its time, so that the game follows it directly.
    """
    forms = [*study["questionnaires"], *filter(None, [study["quiz"]])]
    return [form for when in times for form in forms if form["when"] == when]


def all_forms(study: Json) -> list[Json]:
    """Return the quiz and the questionnaires of a study."""
    return forms_at(study, START, AFTER_PRACTICE, END)


def checked_answers(form: Json, given: Json) -> Json:
    """Check a participant's answers to a form, and return each as text, or None if skipped."""
    checks.known_keys("question", given, [question["name"] for question in form["questions"]])
    return {each["name"]: _checked(each, given.get(each["name"])) for each in form["questions"]}


def _checked(question: Json, answer: Any) -> str | None:
    name = f"The answer to “{question['question']}”"
    if answer is None or not str(answer).strip():
        if question["required"]:
            raise checks.GridnoiseError(f"{name} is missing.")
        return None
    if question["type"] == "choice":
        return checks.choice(name, answer, question["options"])
    if question["type"] == "number":
        return f"{checks.number(name, answer, question['min'], question['max']):.15g}"
    if len(config.text(name, answer)) > MAX_TEXT:
        raise checks.GridnoiseError(f"{name} can have {MAX_TEXT} characters at most.")
    # A lone carriage return would end a row of the export, and some readers stop at a NUL.
    return "\n".join(answer.replace("\0", "").strip().splitlines())


def describe(form: Json, text_format: str, attempt: int, wrong: set[str]) -> Json:
    """Return the data from which the browser draws a form.

    It holds no right answers, and it has hints only for the questions in `wrong`.
    """
    questions = [
        {key: value for key, value in each.items() if key not in ("answer", "hint")}
        | {"wrong": each["name"] in wrong, "hint": each["hint"] if each["name"] in wrong else ""}
        for each in form["questions"]
    ]
    return {
        "screen": "form",
        "form": form["name"],
        "title": form["title"],
        "text": texts.html(form["text"], text_format),
        "attempt": attempt,
        "attempts": form.get("attempts"),
        "questions": questions,
        "max_text": MAX_TEXT,
    }

"""The commands for human players: `gridnoise play` and `gridnoise study`."""

import secrets
import threading
import webbrowser
from pathlib import Path
from typing import Annotated, Any

import typer

from gridnoise_gym.cli import options
from gridnoise_gym.cli.options import Out
from gridnoise_gym.cli.text import print_table
from gridnoise_gym.core import catalogue, checks, extras
from gridnoise_gym.core.files import new_folder, replacing, write_csv

play_app = typer.Typer()
app = typer.Typer(no_args_is_help=True, help="Run a study with people, and read its results.")

LOOPBACK = "127.0.0.1"
_BUILT_IN = ", ".join(catalogue.built_in_files("studies"))
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(help="The port; 0 takes any free one.")]
Database = Annotated[Path, typer.Option(help="The study's SQLite file.")]
Gaps = Annotated[bool, typer.Option(help="Solve the games, to grade each step.")]
Scripted = Annotated[
    bool, typer.Option("--scripted", help="Take the scripted players in place of the people.")
]


def _require_server() -> None:
    extras.require("study", "Playing in the browser", "starlette", "uvicorn")


def _require_new_file(out: Path) -> None:
    if out.exists() or not out.parent.is_dir():
        raise checks.GridnoiseError(f"{out} must be a new file in a folder that exists.")


@play_app.command()
@options.with_env_options
def play(
    env_id: options.EnvId,
    arguments: dict[str, Any],
    pace: Annotated[float, typer.Option(help="Steps a second; 0 waits for each key.")] = 0,
    seed: Annotated[int | None, typer.Option(help="Picks the games; random by default.")] = None,
    host: Host = LOOPBACK,
    port: Port = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Play an env in the browser. Nothing is stored."""
    _require_server()
    from gridnoise_gym.study import design, server, store
    from gridnoise_gym.study.roster import Roster

    study = design.free_play(
        env_id, arguments, pace, secrets.randbits(48) if seed is None else seed
    )
    with server.listening(host, port) as (listener, url), store.in_memory(study) as database:
        print(f"Play at {url} (Ctrl+C stops)", flush=True)
        if browser:  # opening some browsers returns only when they close
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server.serve(Roster(database, max_participants=1000), listener)


@app.command()
def serve(
    study: Annotated[str, typer.Argument(help=f"{_BUILT_IN}, or a TOML file.")],
    db: Database,
    host: Host = LOOPBACK,
    port: Port = 8000,
    max_participants: Annotated[int, typer.Option(help="The places for people.")] = 10_000,
    refill_after: Annotated[
        float | None,
        typer.Option(
            metavar="MINUTES",
            help="Give away the place of anyone who is idle for this long, or fails the practice.",
        ),
    ] = None,
) -> None:
    """Run a study, or continue the one in the database."""
    _require_server()
    from gridnoise_gym.study import design, server, store
    from gridnoise_gym.study.roster import Roster

    checks.integer("--max-participants", max_participants, 0)
    if refill_after is not None:
        checks.number("--refill-after", refill_after, 0.001, 10**6)
    settings, earlier = design.load_study(study), design.earlier_editions(study)
    with (
        server.listening(host, port) as (listener, url),
        store.writing(db, settings, earlier) as database,
    ):
        print(f"Serving at {url} (Ctrl+C stops)", flush=True)
        print(f"A participant's link: {url}?{settings['id_parameters'][0]}=ID", flush=True)
        print(f"A preview, which enrols nobody: {url}?preview", flush=True)
        server.serve(Roster(database, max_participants, refill_after=refill_after), listener)


@app.command()
def show(study: Annotated[str, typer.Argument(help=f"One of {_BUILT_IN}.")]) -> None:
    """Print the file of a built-in study, to copy and edit."""
    files = catalogue.built_in_files("studies")
    print(files[checks.choice("study", study, files)].read_text("utf-8"), end="")


@app.command()
def export(db: Database, out: Out = None, scripted: Scripted = False, gaps: Gaps = True) -> None:
    """Write a study's data as CSV files."""
    from gridnoise_gym.study.export import export_tables
    from gridnoise_gym.study.grades import graded
    from gridnoise_gym.study.records import read_records

    folder, records = new_folder(out, f"{db.stem}-export"), read_records(db, scripted)
    records = graded(records) if gaps else records
    tables = export_tables(records)
    folder.mkdir(parents=True, exist_ok=True)
    # All files are written before anything is printed, since a closed pipe would end the command.
    for name, frame in tables.items():
        write_csv(folder / f"{name}.csv", frame)
    print(records.describe(), *records.ungraded, sep="\n")
    for name, frame in tables.items():
        print(f"{folder / name}.csv: {len(frame):,} rows")


@app.command()
def report(
    db: Database,
    agents: Annotated[
        list[Path] | None, typer.Option(help="A folder of gridnoise run; may be repeated.")
    ] = None,
    out: Out = None,
    scripted: Scripted = False,
    gaps: Gaps = True,
) -> None:
    """Draw people beside agents, against the noise level."""
    from gridnoise_gym.people.report import headline
    from gridnoise_gym.study.grades import graded
    from gridnoise_gym.study.records import read_records
    from gridnoise_gym.study.report import write_report

    folder, records = new_folder(out, f"{db.stem}-report"), read_records(db, scripted)
    path, summary = write_report(graded(records) if gaps else records, agents or [], folder)
    print(records.describe())
    if len(summary):
        print_table(headline(summary))
    print(f"\nReport: {path}")


@app.command()
def bonuses(
    db: Database,
    per_point: Annotated[float, typer.Option(help="The money for a point after the practice.")],
    out: Annotated[Path, typer.Option(help="The new file.")],
    max_bonus: Annotated[float | None, typer.Option(help="The most for one person.")] = None,
    scripted: Scripted = False,
) -> None:
    """Write the bonuses of those who finished, as Prolific's bulk payment takes them."""
    from gridnoise_gym.study import store
    from gridnoise_gym.study.upkeep import bonuses

    checks.number("--per-point", per_point, 0, 10**6)
    if max_bonus is not None:
        checks.number("--max-bonus", max_bonus, 0, 10**6)
    _require_new_file(out)
    with store.reading(db) as database:
        source = "scripted" if scripted else "human"
        payable, others = bonuses(database, source, per_point, max_bonus)
    with replacing(out) as file:
        file.write("".join(f"{name},{amount}\n" for name, amount in payable.items()).encode())
    print(f"{out}: {len(payable):,} bonuses, {sum(payable.values()):.2f} in all")
    for subject, amount in others.items():
        print(f"Left out, for want of a plain id: subject {subject}, with {amount}")


@app.command()
def salvage(db: Database, out: Annotated[Path, typer.Option(help="The new database.")]) -> None:
    """Copy the participants who are intact from a damaged database into a new one."""
    from gridnoise_gym.study.salvage import salvage

    _require_new_file(out)
    kept, lost, has_checksums, needed_log = salvage(db, out)
    print(f"{out}: {len(kept):,} of {len(kept) + len(lost):,} participants are intact.")
    if lost:
        print(f"Subjects left out, who now count as deleted: {', '.join(map(str, lost))}.")
    if not has_checksums:
        print(f"{db} is from before checksums, so only values that cannot be were found.")
    if needed_log:
        print(
            f"If {db}-wal or its end was missing or damaged, what happened last is lost: "
            "steps, answers, and also consents and withdrawals."
        )


@app.command()
def release(
    db: Database, participant: Annotated[str, typer.Option(help="The id in their link.")]
) -> None:
    """Release an id, so that its participant can go on in another browser."""
    from gridnoise_gym.study import store, upkeep

    with store.editing(db) as database:
        upkeep.release(database, subject := upkeep.by_id(database, participant))
    print(f"Subject {subject} goes on in the next browser that opens their link.")


@app.command()
def delete(
    db: Database,
    participant: Annotated[
        list[str] | None, typer.Option(help="The id in their link; may be repeated.")
    ] = None,
    subject: Annotated[
        list[int] | None, typer.Option(min=1, max=2**53, help="Their number; may be repeated.")
    ] = None,
    withdrawn: Annotated[bool, typer.Option("--withdrawn", help="All who withdrew.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Delete participants and all their data, for good."""
    from gridnoise_gym.study import store, upkeep

    if not (participant or subject or withdrawn):
        raise checks.GridnoiseError("Say whom to delete: --participant, --subject or --withdrawn.")
    with store.editing(db) as database:
        chosen = {upkeep.by_id(database, name) for name in participant or []}
        chosen |= {upkeep.by_number(database, number) for number in subject or []}
        chosen |= set(upkeep.withdrawn(database) if withdrawn else [])
        if not chosen:
            print("Nobody has withdrawn.")
            return
        noun = "subjects" if len(chosen) > 1 else "subject"
        whom = f"{noun} {', '.join(map(str, sorted(chosen)))}"
        if not yes:
            typer.confirm(f"Delete {whom}? This cannot be undone.", abort=True)
        is_wiped = upkeep.delete(database, sorted(chosen))
    print(f"Deleted {whom}. Earlier exports and copies of the database still hold their data.")
    if not is_wiped:
        print(f"Another program is reading, so traces stay in {db} until the server is stopped.")

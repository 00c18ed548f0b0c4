from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tsadaemon.cli import options


def command(
    file: Annotated[
        Path | None,
        Argument(metavar="DRILL.toml", help="The sweep and its pass marks; or else the standard."),
    ] = None,
    broker: options.Broker = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a self-contained report.")] = None,
    json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
    count: Annotated[int | None, Option(min=1, help="Faults in each step, in place of the file's.")] = None,
    seed: Annotated[int | None, Option(min=0, help="In place of the file's.")] = None,
    instance: Annotated[
        str | None,
        Option(metavar="NAME", help="Which of a redundant pair to grade; else the first to answer."),
    ] = None,
    replay: Annotated[
        str | None, Option(metavar="STEP/FAULT", help="Send only this fault again, and show the answers.")
    ] = None,
    save: Annotated[
        Path | None, Option(metavar="FILE.csv", help="With --replay: write the fault's recording instead.")
    ] = None,
    example: Annotated[
        bool, Option("--example", help="Print the standard drill's file, to start from.")
    ] = False,
    config: options.Config = None,
    bundle: options.RequiredBundle = None,
) -> None:
    """Sweep faults and degradations against a running daemon, and grade its answers."""
    import asyncio
    import shlex
    import sys

    from tsadaemon.cli.context import require_bundle, settings
    from tsadaemon.errors import InputError
    from tsadaemon.formats.tables.writer import write_csv
    from tsadaemon.grading.page import require_writable, write_page
    from tsadaemon_replay.drill.plan import STANDARD, read_plan
    from tsadaemon_replay.drill.report import html_report, print_json, print_text
    from tsadaemon_replay.drill.runner import NoDaemon, run_drill
    from tsadaemon_replay.drill.steps import Drill
    from tsadaemon_replay.stream import stream

    if example:
        print(STANDARD.read_text(encoding="utf-8"), end="")
        return
    if save and not replay:
        raise InputError("--save needs --replay, to say which fault")
    chosen = settings(config, bundle=bundle, broker=broker)
    drill = Drill(read_plan(file, count, seed), require_bundle(chosen).as_trained, chosen.channel_map)
    if replay:
        trial = drill.trial_named(replay)
        if save:
            write_csv(save, trial.source.chunks, mapped=chosen.channel_map.changes_frames)
        elif not asyncio.run(stream(chosen, trial.source, trial.rng, float("inf"), as_json=json)):
            raise Exit(1)
        return

    if report:
        require_writable(report)
    drill.check()
    given = {"--broker": broker, "--seed": seed, "--config": config and config.absolute()}
    given["--bundle"] = bundle and Path(bundle).absolute()
    words = [word for option, value in given.items() if value is not None for word in (option, value)]
    again = shlex.join(map(str, ["tsa-replay", "drill", *([file.absolute()] if file else []), *words]))
    try:
        outcome = asyncio.run(run_drill(chosen, drill, instance, again))
    except NoDaemon as error:
        print(f"The drill failed: {error}.", file=sys.stderr)
        raise Exit(1) from None
    (print_json if json else print_text)(outcome)
    if report:
        write_page(report, html_report(outcome))
    if not outcome.passed:
        raise Exit(1)

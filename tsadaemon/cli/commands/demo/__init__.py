import contextlib
from typing import Annotated

from typer import Option

from tsadaemon.cli import options


def command(
    console: Annotated[
        bool, Option("--console", help="Keep streaming, with the web console, where you choose the faults.")
    ] = False,
    config: options.Config = None,
    bundle: options.Bundle = None,
) -> None:
    """Send a stable and an unstable fault through a local broker to the daemon, and show its verdicts."""
    from tsadaemon.assess.message import EventMessage
    from tsadaemon.cli.commands.demo.bench import bench
    from tsadaemon.cli.commands.demo.faults import stable_and_unstable
    from tsadaemon.cli.commands.demo.show import show_beside
    from tsadaemon.cli.context import require_bundle, settings
    from tsadaemon.cli.progress import busy
    from tsadaemon.grading.grade import Truth

    if console:
        from tsadaemon.cli.commands.demo.console import run_console

        run_console(settings(config, bundle=bundle))
        return
    with contextlib.ExitStack() as stack:
        with busy("Starting a broker and the daemon (the first start also compiles its kernels)"):
            model = require_bundle(settings(config, bundle=bundle))
            running = stack.enter_context(bench(model.folder))
            faults = stable_and_unstable(model.case)
            running.wait_until_ready()
        watching = f"{len(model.placement.buses)} PMUs at {model.rate_fps:g} frames a second"
        print(f"The daemon is watching {running.broker_url}, with {model.label}: {watching}.\n", flush=True)
        for fault in faults:
            title = f"A bolted fault on line {fault.line}, cleared after {fault.duration_s * 1e3:.0f} ms"
            with busy(f"tsa-replay stream {' '.join(fault.options)}"):
                said = list(running.replay(fault.options))
            truth = next(item for item in said if isinstance(item, Truth))
            show_beside(title, [item for item in said if isinstance(item, EventMessage)], truth)
    print("Next: `tsadaemon run` beside your own broker, then `tsa-replay stream` or `tsa-replay drill`.")

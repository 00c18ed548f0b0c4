from typing import Annotated

from typer import Option

from tsadaemon.cli import options


def command(
    console: Annotated[
        bool, Option("--console", help="Keep streaming, with the web console, where you choose the faults.")
    ] = False,
    config: options.Config = None,
    bundle: options.RequiredBundle = None,
) -> None:
    """Send faults and a rising output through a local broker to the daemon, and show what it says."""
    from tsadaemon.cli.context import settings

    chosen = settings(config, bundle=bundle)
    if console:
        from tsadaemon.cli.commands.demo.console import run_console

        run_console(chosen)
        return

    from tsadaemon.cli.commands.demo.processes import demo_processes

    with demo_processes(chosen.bundle) as starting:
        from tsadaemon.cli.commands.demo.show import show_scenes  # slow, so imported while they start

        show_scenes(starting, chosen)

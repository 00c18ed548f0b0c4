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

    from tsadaemon.cli.commands.demo.bench import bench

    with bench(chosen.bundle) as starting:
        from tsadaemon.cli.commands.demo.show import show_scenes  # meanwhile: it is slow to import

        show_scenes(starting, chosen)

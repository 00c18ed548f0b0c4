from typing import Annotated

from typer import Argument, Option

from tsadaemon.cli import options


def command(
    url: Annotated[str, Argument(metavar="URL", help="The device: tcp://HOST:PORT or udp://HOST:PORT.")],
    idcode: Annotated[int, Option("--id", min=0, max=65535, metavar="N", help="The stream's ID code.")],
    data_port: Annotated[
        int | None,
        Option(min=1, max=65535, metavar="PORT", help="A UDP port here that the device is set to send to."),
    ] = None,
    broker: options.Broker = None,
    config: options.Config = None,
    bundle: options.Bundle = None,
) -> None:
    """Forward a C37.118 PMU or concentrator to MQTT, reconnecting to either as needed."""
    import asyncio

    from tsadaemon.cli.context import settings
    from tsadaemon.service import bridge, logs
    from tsadaemon.service.broker.topics import Topics

    device = bridge.Device.at(url, idcode, data_port)
    chosen = settings(config, bundle=bundle, broker=broker)
    logs.configure(chosen.log)
    asyncio.run(bridge.run(device, chosen.broker, Topics(chosen.prefix)))

"""To add an output, write an `Output` in a file of its own and list it here."""

from tsadaemon.service.broker.link import Link
from tsadaemon.service.config import Config
from tsadaemon.service.delivery.mqtt import mqtt_outputs
from tsadaemon.service.outputs.base import Output
from tsadaemon.service.outputs.webhook import Webhook


def outputs_of(config: Config, live: Link, tests: Link) -> list[Output]:
    """In the order that they are served."""
    return [
        *mqtt_outputs(config.prefix, live, tests),
        *map(Webhook, config.webhooks),
    ]

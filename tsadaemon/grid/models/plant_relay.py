"""What the relays that trip a plant share. A record names the bus that it watches, and then the plant."""

from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.signals import Value
from tsadaemon.grid.engine.unit import Parameters, Unit
from tsadaemon.grid.models.logic import open_breaker

PARAMETERS = "watched_bus plant_bus plant_id low high tp tb"


def trip(p: Parameters, plant: Device, out_of_band: Value) -> None:
    """The relay picks up after TP out of its band, and the breaker opens TB later, for good."""
    closed = 1.0 - open_breaker(plant, out_of_band, p.tp, p.tb)
    wires = [plant.connected, *((plant.id, plant.iq) if isinstance(plant, Unit) else ())]
    for wire in wires:
        wire.connect(wire.inputs[0] * closed)

"""Read a grid from PSS/E's RAW (network) and DYR (dynamics) files."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from tsadaemon.grid.case import Case
from tsadaemon.grid.psse.dyr import read_dyr
from tsadaemon.grid.psse.machines import read_machines
from tsadaemon.grid.psse.network import Network
from tsadaemon.grid.psse.raw import read_raw
from tsadaemon.grid.psse.transformers import add_transformers


def read_case(raw: Path | str, dyr: Path | str, simplify: Mapping[str, str] | None = None) -> Case:
    network = Network(read_raw(Path(raw)))
    add_transformers(network)
    machines = read_machines(network, read_dyr(Path(dyr)))
    buses = network.buses
    return Case(
        Path(raw).stem, network.raw.base_mva, network.raw.nominal_hz,
        np.array([b.number for b in buses]), np.array([b.base_kv for b in buses]),
        np.array([b.voltage for b in buses]), np.array([b.kind in (2, 3) for b in buses]),
        [b.kind for b in buses].index(3), np.array([b.load for b in buses]), np.array([b.shunt for b in buses]),
        tuple(network.branches), tuple(machines),
    )


def shipped_files(classical: bool = False) -> tuple[Path, Path]:
    stem = Path(__file__).parents[2] / "cases" / ("ieee39_classical" if classical else "ieee39")
    return stem.with_suffix(".raw"), stem.with_suffix(".dyr")


@cache
def shipped_case(classical: bool = False) -> Case:
    """The New England 39-bus system."""
    return read_case(*shipped_files(classical))

"""Read a grid from PSS/E's RAW (network) and DYR (dynamics) files."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from tsadaemon.grid.case import Case
from tsadaemon.grid.psse.assemble import assemble
from tsadaemon.grid.psse.dc_lines import take_dc_lines
from tsadaemon.grid.psse.dyr import account_for, read_dyr
from tsadaemon.grid.psse.injections import add_injections
from tsadaemon.grid.psse.load_models import take_load_models
from tsadaemon.grid.psse.machines import machine_records, read_machines
from tsadaemon.grid.psse.network import Network
from tsadaemon.grid.psse.raw import read_raw
from tsadaemon.grid.psse.simplify import Simplifier
from tsadaemon.grid.psse.transformers import add_transformers


def read_case(raw: Path | str, dyr: Path | str, simplify: Mapping[str, str] | None = None) -> Case:
    """`simplify` maps a model to its stand-in: a model, `load`, `none` or `nearest`. `*` is any model."""
    simplifier = Simplifier(simplify or {})
    network = Network(read_raw(Path(raw)))
    add_transformers(network)
    machines = machine_records(network)
    dynamics = read_dyr(Path(dyr), machines)
    load_models = take_load_models(network, dynamics.others, simplifier)
    account_for(dynamics.others, network, simplifier)
    fleet = read_machines(network, machines, dynamics, simplifier)
    dc_lines = take_dc_lines(network, dynamics.others, simplifier)
    add_injections(network, fleet.machines, simplifier)
    simplifier.raise_unsupported(Path(raw).stem)
    return assemble(network, fleet, load_models, dc_lines, simplifier)


def shipped_files(classical: bool = False) -> tuple[Path, Path]:
    stem = Path(__file__).parents[2] / "cases" / ("ieee39_classical" if classical else "ieee39")
    return stem.with_suffix(".raw"), stem.with_suffix(".dyr")


@cache
def shipped_case(classical: bool = False) -> Case:
    """The New England 39-bus system."""
    return read_case(*shipped_files(classical))

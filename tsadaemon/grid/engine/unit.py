"""A generating unit: one machine's models, wired together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tsadaemon.grid.engine.signals import Signal, Value, Wire, hypot


class Parameters:
    """A DYR record's values by name. One that is zero in the file is a plain 0.0, so `if p.tb:` works."""

    def __init__(self, in_file: dict[str, float], signals: dict[str, Value]) -> None:
        self.in_file = in_file  # for switches, such as a stabiliser's choice of input
        self._signals = signals

    def __getattr__(self, name: str) -> Value:
        return self._signals[name]


class Unit:
    """The signals that a machine's models share, per unit on its own base. Each model connects its own."""

    def __init__(self, bus_number: int, nominal_hz: float, ra: Value, zx: Value) -> None:
        self.bus_number, self.nominal_hz = bus_number, nominal_hz
        self.ra, self.zx = ra, zx  # the RAW file's source impedance
        # The terminal, in the network's frame.
        self.v_real, self.v_imag = Signal("voltage", label=0), Signal("voltage", label=1)
        self.i_real_start, self.i_imag_start = Signal("current", label=0), Signal("current", label=1)
        self.v = hypot(self.v_real, self.v_imag)
        # From the generator. The network sees it as an EMF behind ra + j x_source.
        self.emf_real, self.emf_imag, self.x_source = Wire(), Wire(), Wire()
        self.angle, self.speed = Wire(), Wire()  # radians, and per unit above nominal
        self.vd, self.vq, self.id, self.iq = Wire(), Wire(), Wire(), Wire()
        self.torque, self.field_current = Wire(), Wire()
        self.efd_start, self.pm_start = Wire(), Wire()
        # From the exciter, the governor and the stabiliser; constant without them.
        self.efd, self.pm, self.vs = Wire(self.efd_start), Wire(self.pm_start), Wire(0.0)


@dataclass(frozen=True)
class Model:
    name: str
    role: Literal["generator", "exciter", "governor", "stabiliser"]
    parameters: str  # the DYR record's values, in order
    # Those that files get wrong, with commas between groups that err together. `zx` is the RAW file's.
    uncertain: str
    equations: Callable[[Parameters, Unit], None]
    optional_from: str = ""  # the first value that a record may leave off; from there on, zero means "none"
    in_mw: str = ""  # values that files give in MW. They arrive per unit of the machine's base

"""Complex arithmetic on signals."""

from dataclasses import dataclass

from tsadaemon.grid.engine.device import Terminal
from tsadaemon.grid.engine.signals import Value, at_start, hypot


@dataclass(frozen=True)
class Phasor:
    """Where it meets a real signal, it stands on the left of the operator."""

    real: Value
    imag: Value = 0.0

    def __add__(self, other: "Phasor") -> "Phasor":
        return Phasor(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Phasor") -> "Phasor":
        return Phasor(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Phasor | Value") -> "Phasor":
        if not isinstance(other, Phasor):
            return Phasor(self.real * other, self.imag * other)
        return Phasor(
            self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real
        )

    def __truediv__(self, other: "Phasor | Value") -> "Phasor":
        return self * (other.inverse() if isinstance(other, Phasor) else 1.0 / other)

    def conjugate(self) -> "Phasor":
        return Phasor(self.real, -self.imag)

    def inverse(self) -> "Phasor":
        return self.conjugate() / self.dot(self)

    def dot(self, other: "Phasor") -> Value:
        """The real part of this times the other's conjugate: for a voltage and a current, the power."""
        return self.real * other.real + self.imag * other.imag

    def size(self) -> Value:
        return hypot(self.real, self.imag)

    def at_start(self) -> "Phasor":
        return Phasor(at_start(self.real), at_start(self.imag))


ZERO, ONE = Phasor(0.0), Phasor(1.0)


def voltage_of(terminal: Terminal) -> Phasor:
    return Phasor(terminal.v_real, terminal.v_imag)


def drawn_at_start(terminal: Terminal) -> Phasor:
    """The current that enters it from its bus before the run."""
    return Phasor(-terminal.i_real_start, -terminal.i_imag_start)


def draw(terminal: Terminal, current: Phasor, impedance: Phasor) -> None:
    """Take this current from the bus. `impedance` is the Norton source's."""
    terminal.inject(-current.real, -current.imag, impedance.real, impedance.imag)

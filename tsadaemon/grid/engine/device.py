"""A device as the network sees it: at each terminal, a Norton source.

A terminal puts the admittance y = 1 / (r + jx) into the bus admittance matrix, and injects the current y E.
E, called the EMF whatever the device is, may depend on the device's states and on the bus voltages. So the
current that leaves a terminal is I = y (E - V). Everything is per unit on the device's own rating.
"""

from tsadaemon.grid.engine.signals import Sampled, Signal, Value, Wire, at_start, hypot


class Terminal:
    """In the network's frame. One that is given no impedance only measures its bus's voltage."""

    def __init__(self, device: "Device", bus_number: int) -> None:
        place = len(device.terminals)
        device.terminals.append(self)
        self.bus_number = bus_number
        self.v_real, self.v_imag = (Signal("voltage", label=(place, part)) for part in range(2))
        self.v = Sampled(hypot(self.v_real, self.v_imag))
        self.first_input = len(device.inputs)
        self.i_real_start, self.i_imag_start = device.input(), device.input()  # what leaves it before the run
        self.emf_real, self.emf_imag, self.r_source, self.x_source = Wire(), Wire(), Wire(), Wire()

    def connect_source(self, emf_real: Value, emf_imag: Value, r: Value, x: Value) -> None:
        """The impedance keeps the value that it starts with."""
        self.emf_real.connect(emf_real)
        self.emf_imag.connect(emf_imag)
        self.r_source.connect(at_start(r))
        self.x_source.connect(at_start(x))

    def inject(self, i_real: Value, i_imag: Value, r: Value, x: Value) -> None:
        """Send this current into the bus. The impedance does not change the solution, only how fast it is
        found: the nearer -dV/dI it is, the faster."""
        r, x = at_start(r), at_start(x)
        self.connect_source(
            self.v_real + r * i_real - x * i_imag, self.v_imag + r * i_imag + x * i_real, r, x
        )

    def load_impedance(self) -> tuple[Value, Value]:
        """The resistance and reactance that would draw what this terminal draws before the run."""
        i_real, i_imag = self.i_real_start, self.i_imag_start
        square = i_real * i_real + i_imag * i_imag
        r = -(self.v_real * i_real + self.v_imag * i_imag) / square
        return at_start(r), at_start((self.v_real * i_imag - self.v_imag * i_real) / square)


class Device(Terminal):
    """Its own first terminal, and the owner of any others."""

    def __init__(self, bus_number: int, nominal_hz: float) -> None:
        self.nominal_hz = nominal_hz
        self.terminals: list[Terminal] = []
        self.inputs: list[float] = []  # the values that it starts from
        self.input_errors: list[int] = []  # for each, the parameter error that scales it; 0 is none
        # Only a plant has these. A rotor's angle counts towards the spread while it is connected.
        self.has_rotor = False
        self.angle, self.speed = Wire(), Wire()  # radians, and per unit above nominal
        self.field_voltage, self.connected = Wire(), Wire(1.0)
        super().__init__(self, bus_number)

    def input(self, value: float = 0.0, error: int = 0) -> Signal:
        self.inputs.append(value)
        self.input_errors.append(error)
        return Signal("input", label=len(self.inputs) - 1)

    def parameter(self, value: float, error: int = 0) -> Value:
        """One that is zero is a plain 0.0, so that its terms vanish from the code."""
        return self.input(value, error) if value else 0.0

    def terminal_at(self, bus_number: int) -> Terminal:
        """The terminal at a bus, which is added if it is new. Bus 0 is the device's own."""
        known = {terminal.bus_number: terminal for terminal in self.terminals} | {0: self}
        return known.get(bus_number) or Terminal(self, bus_number)

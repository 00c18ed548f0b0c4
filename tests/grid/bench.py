"""A test bench for one control: its block diagram, run in double precision on inputs that a test chooses."""

from types import SimpleNamespace

import numpy as np

from tests.grid.validation.cases import FILES
from tsadaemon.grid.engine.device import Device
from tsadaemon.grid.engine.graph import Graph, numeric
from tsadaemon.grid.engine.signals import Feedback, Signal, State, Wire
from tsadaemon.grid.engine.unit import Parameters
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse import read_case

AT_REST = {"v": 1.0, "speed": 0.0, "field_current": 2.0, "vs": 0.0, "p": 0.8, "q": 0.0}
_OUTPUTS = {"exciter": "efd", "governor": "pm", "stabiliser": "vs"}


class Bench:
    """The model with the values of its validation case, but for `changes`. The values are its `p`."""

    def __init__(self, model, rest=None, **changes):
        filed = read_case(*FILES[model]).machines[0].devices[-1].values
        values = dict(zip(MODELS[model].parameters.split(), filed, strict=True))
        assert set(changes) <= set(values)
        values |= {name: float(value) for name, value in changes.items()}
        self.p, self.rest = SimpleNamespace(**values), AT_REST | (rest or {})
        # To the engine, an input that varies is a voltage.
        given = {name: Signal("voltage", label=name) for name in self.rest}
        v, p, q = given["v"], given["p"], given["q"]
        unit = SimpleNamespace(**given, vd=0.0, vq=v, id=q / v, iq=p / v, torque=p, v_real=v, v_imag=0.0)
        unit.bus_number, unit.nominal_hz, unit.v_regulated = 1, 60.0, v
        unit.efd_start, unit.pm_start = self.rest["field_current"], self.rest["p"]
        unit.efd, unit.pm, unit.vs = Wire(unit.efd_start), Wire(unit.pm_start), Wire(given["vs"])
        MODELS[model].equations(Parameters(values, values), unit)
        self._output = getattr(unit, _OUTPUTS[MODELS[model].role])
        holder = Device(1, 60.0)
        holder.field_voltage.connect(self._output)
        self._graph, self._start_of = Graph(holder), numeric(self._at_rest)
        self._states = self._graph.states
        self._start = np.array([self._start_of(state) for state in self._states])

    def gain(self, name, s):
        """The small-signal transfer function from an input to the output, at complex frequencies."""
        count, nudge = len(self._start), 1e-7

        def moved(x, inputs):
            output, rates, _ = self._evaluate(x, inputs)
            return np.append(rates, output)

        nudged = [moved(self._start + nudge * row, self.rest) for row in np.eye(count)]
        nudged.append(moved(self._start, self.rest | {name: self.rest[name] + nudge}))
        system = (np.array(nudged) - moved(self._start, self.rest)).T / nudge
        a, b, c, d = system[:-1, :-1], system[:-1, -1], system[-1, :-1], system[-1, -1]
        return np.array([c @ np.linalg.solve(x * np.eye(count) - a, b) + d for x in s])

    def run(self, until_s, step_s=0.005, **inputs):
        """The output over time, by Heun's method. An input is a constant or a function of time."""

        def at(t):
            return self.rest | {name: u(t) if callable(u) else u for name, u in inputs.items()}

        times, x, outputs = np.arange(0, until_s + step_s, step_s), self._start, []
        for t in times:
            output, rates, limits = self._evaluate(x, at(t))
            later = self._evaluate(np.clip(x + step_s * rates, *limits), at(t + step_s))[1]
            x = np.clip(x + step_s * (rates + later) / 2, *limits)
            outputs.append(output)
        return lambda t: np.interp(t, times, outputs)

    def _at_rest(self, signal):
        if isinstance(signal, State | Feedback):
            return self._start_of(signal.start)
        return self.rest[signal.label] if signal.operation == "voltage" else None

    def _evaluate(self, x, inputs):
        """The output, and the states' rates and limits."""
        states = dict(zip(self._states, x, strict=True))

        def leaf(signal):
            if self._graph.is_constant(signal):
                return self._start_of(signal)
            return inputs[signal.label] if signal.operation == "voltage" else states.get(signal)

        now = numeric(leaf)
        rates = np.array([now(state.rate) for state in self._states])
        low = [-np.inf if state.low is None else now(state.low) for state in self._states]
        high = [np.inf if state.high is None else now(state.high) for state in self._states]
        return now(self._output), rates, (low, high)

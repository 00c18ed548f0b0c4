"""Writes motors.json: the voltage and power of ANDES's two induction motors through a fault.

Run it with the Python that has ANDES. Each motor drives a constant torque, behind a line from a stiff bus.
"""

import json
from pathlib import Path

import andes
import numpy as np

CIRCUIT = {"rs": 0.02, "xs": 0.1, "xm": 3.0, "rr1": 0.015, "xr1": 0.15, "rr2": 0.08, "xr2": 0.1, "Hm": 0.6}
SETTLED_S, ROWS_PER_S = 9.0, 200


def trajectory(model):
    system = andes.System(default_config=True, no_output=True)
    for bus in (1, 2):
        system.add("Bus", {"idx": bus, "Vn": 110})
    system.add("Line", {"bus1": 1, "bus2": 2, "r": 0.01, "x": 0.1})
    system.add("Slack", {"idx": 1, "bus": 1, "v0": 1.05})
    system.add("GENCLS", {"bus": 1, "gen": 1, "Sn": 1e4, "M": 1e4})
    # ANDES's power flow does not find a running motor. So it starts with no load, and is then loaded.
    system.add(model, {"idx": 1, "u": 0, "bus": 2, "c1": 0, "c2": 0, "c3": 0, **CIRCUIT})
    system.add("Toggle", {"model": model, "dev": 1, "t": 0.1})
    system.add("Fault", {"bus": 2, "tf": SETTLED_S + 0.1, "tc": SETTLED_S + 0.2, "xf": 0.1})
    system.setup()
    motor, config = getattr(system, model), system.TDS.config
    assert system.PFlow.run()
    for until_s, step_s, torque in (
        (6, 1 / 120, 0),
        (SETTLED_S, 1 / 120, 0.7),
        (SETTLED_S + 0.8, 1 / 2000, 0.7),
    ):
        motor.aa.v[:] = torque
        config.tf, config.tstep, config.no_tqdm = until_s, step_s, 1
        assert system.TDS.run()
    times, series = SETTLED_S + np.arange(0, 0.8, 1 / ROWS_PER_S) + 1e-3, system.dae.ts
    columns = {"v": system.Bus.v.a[1], "angle": system.Bus.a.a[1], "p": motor.p.a[0], "q": motor.q.a[0]}
    return {
        name: np.interp(times, series.t, series.y[:, at]).round(4).tolist() for name, at in columns.items()
    }


if __name__ == "__main__":
    results = {"circuit": CIRCUIT} | {model: trajectory(model) for model in ("Motor3", "Motor5")}
    Path(__file__).with_name("motors.json").write_text(json.dumps(results, separators=(",", ":")) + "\n")

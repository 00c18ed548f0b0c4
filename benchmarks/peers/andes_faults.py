"""Simulates line faults with ANDES: one JSON job a line in, one result a line out."""

import json
import sys
import time
from pathlib import Path
from tempfile import gettempdir

import andes
import numpy as np
from andes.models.exciter import EXDC2
from andes.models.synchronous import GENROU

START_S, END_S = 0.5, 5.5
FRAMES_S = np.arange(331) / 60

CODE = Path(gettempdir()) / "tsadaemon-andes-code"  # what ANDES generates from the equations as changed here


def rewrite(model, variable, equation):
    stock = model.__init__

    def changed(self, system, config):
        stock(self, system, config)
        getattr(self, variable).e_str = equation

    model.__init__ = changed


def split_line(system, job):
    """Two pi sections about a new bus. Returns their names and the bus's."""
    lines = system.Line
    joining = [k for k in range(lines.n) if [lines.bus1.v[k], lines.bus2.v[k]] == job["buses"]]
    k = joining[job["nth"]]
    whole = {
        name: getattr(lines, name).v[k] for name in ("r", "x", "b", "Vn1", "Vn2", "Sn", "bus2", "g2", "b2")
    }
    near = system.Bus.idx.v.index(job["buses"][0])
    bus = {"Vn": system.Bus.Vn.v[near], "v0": system.Bus.v0.v[near], "a0": system.Bus.a0.v[near]}
    middle = system.add("Bus", idx=999_999, **bus)
    for name in "rxb":
        getattr(lines, name).v[k] *= job["position"]
        whole[name] *= 1 - job["position"]
    lines.bus2.v[k], lines.g2.v[k], lines.b2.v[k] = middle, 0, 0
    return lines.idx.v[k], system.add("Line", bus1=middle, **whole), middle


def run(job):
    began = time.process_time()
    options = {"setup": False, "no_output": True, "default_config": True, "pycode_path": str(CODE)}
    system = andes.load(job["raw"], addfile=job["dyr"], **options)
    system.Toggle.u.v = [0] * system.Toggle.n  # the files' own disturbances
    for k, machine in enumerate(system.IEEEG1.syn.v):
        rating = system.GENROU.Sn.v[system.GENROU.idx.v.index(machine)] / system.config.mva
        system.IEEEG1.UO.v[k] *= rating
        system.IEEEG1.UC.v[k] *= rating
    for k in range(system.REGCA1.n):  # it takes these to be on the system base too
        rating = system.StaticGen.get("Sn", system.REGCA1.gen.v[k], "v") / system.config.mva
        for model, names in ((system.REGCA1, "Lvpl1 Khv"), (system.REECA1, "Kqv Iqh1 Iql1 Iqfrz")):
            for name in names.split():
                getattr(model, name).v[k] *= rating
        system.REGCA1.Rrpwr.v[k] *= rating * system.REGCA1.Tg.v[k]  # and limits TG times the rate
    *sections, middle = split_line(system, job)
    clear_s = START_S + job["duration_s"]
    system.add("Fault", bus=middle, tf=START_S, tc=clear_s, xf=job["x_fault"])
    for section in sections:
        system.add("Toggle", model="Line", dev=section, t=clear_s)
    loads = system.PQ.config
    loads.p2i, loads.p2p, loads.q2i, loads.q2q = job["loads"]
    loads.p2z, loads.q2z, loads.pq2z = 1 - loads.p2i - loads.p2p, 1 - loads.q2i - loads.q2q, 0
    system.setup()
    if not system.PFlow.run():
        return {"failed": True, "unstable": False, "cpu_s": 0, "angles_deg": [[0] * system.SynGen.n]}
    settings = system.TDS.config
    # An end on the grid of steps fails.
    settings.tf, settings.tstep, settings.ddelta_limit, settings.no_tqdm = END_S + 1e-3, job["step_s"], 360, 1
    system.TDS.run()
    cpu_s = time.process_time() - began

    machines = sorted(
        (int(bus), order, model.delta.a[k])
        for model in (system.GENCLS, system.GENROU)
        for k, bus in enumerate(model.bus.v)
        for order in [system.StaticGen.get("subidx", model.gen.v[k], "v")]
    )
    times, series = np.array(system.dae.ts.t), system.dae.ts
    angles = np.degrees(series.x[:, [address for *_, address in machines]])
    unstable = bool(np.ptp(angles, axis=1).max() >= 360)
    # After clearing, its Newton step can settle on zero volts at a bus: such a run is no answer.
    collapsed = (abs(series.y[times > clear_s + 0.02][:, system.Bus.v.a[:-1]]) < 1e-4).all(axis=0).any()
    frames_s = FRAMES_S[times[-1] >= FRAMES_S]
    return {
        "failed": bool(times[-1] < clear_s + 0.03 or collapsed or not (unstable or times[-1] >= END_S)),
        "unstable": unstable,
        "cpu_s": cpu_s,
        "angles_deg": np.round([np.interp(frames_s, times, angle) for angle in angles.T], 3).T.tolist(),
    }


if __name__ == "__main__":
    andes.config_logger(stream_level=50, file=False)
    # As in PSS/E, the mechanical power is divided by the speed, and EXDC2's output is not multiplied by it.
    rewrite(GENROU, "omega", "ue * ((tm - D * (omega - 1)) / omega - te)")
    rewrite(EXDC2, "vout", "ue * vp - vout")
    results, sys.stdout = sys.stdout, sys.stderr  # ANDES prints
    for line in sys.stdin:
        print(json.dumps(run(json.loads(line))), file=results, flush=True)

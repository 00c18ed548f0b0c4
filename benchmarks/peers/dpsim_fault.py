"""Times DPsim on one 5 s fault: a JSON grid in, CPU seconds out. Its controls only approximate ours."""

import json
import math
import os
import sys
import tempfile
import time

import dpsimpy as dp

VOLTS, WATTS, OMEGA, STEP_S = 345e3, 100e6, 120 * math.pi, 1 / 30
OHMS = VOLTS**2 / WATTS
OFF, GROUND = dp.LogLevel.off, dp.sp.SimNode.gnd


def filled(parameters, **values):
    for name, value in values.items():
        setattr(parameters, name, value)
    return parameters


def machine(k, unit, voltage):
    td1, td2, tq1, tq2, h, _, xd, xq, xd1, xq1, xd2, xl, *_ = unit["values"]
    made = dp.sp.ph1.SynchronGenerator6bOrderVBR(f"machine{k}", OFF)
    rating = (unit["rating"] * WATTS, VOLTS, 60)
    made.set_operational_parameters_per_unit(*rating, h, xd, xq, xl, xd1, xq1, td1, tq1, xd2, xd2, td2, tq2)
    power = complex(*unit["power"]) * WATTS
    made.set_initial_values(power, power.real, voltage)
    exciter = filled(
        dp.signal.ExciterStaticParameters(), Ta=1, Tb=10, Te=0.05, Ka=100, MaxEfd=5, MinEfd=-4, Kbc=0
    )
    made.add_exciter(dp.signal.ExciterStatic(f"exciter{k}", OFF), exciter)
    stabiliser = filled(dp.signal.PSS1AParameters(), Kw=20, T1=0.25, T2=0.04, T3=0.25, T4=0.04, Tw=10)
    made.add_pss(dp.signal.PSS1A(f"stabiliser{k}", OFF), filled(stabiliser, Vs_max=0.1, Vs_min=-0.1))
    made.add_governor(2.1, 0, 7, 0.5, 0.1, 0.05, 0, 1.2, 1, power.real / rating[0])
    return made


def run(grid):
    began = time.process_time()
    voltages = [complex(*v) * VOLTS for v in grid["voltages"]]
    nodes = [dp.sp.SimNode(f"bus{k}", dp.PhaseType.Single, [v]) for k, v in enumerate(voltages)]
    parts = []

    def add(part, *ends):
        part.connect(list(ends))
        parts.append(part)
        return part

    for k, (a, b, r, x) in enumerate(grid["branches"]):
        add(dp.sp.ph1.PiLine(f"line{k}", OFF), nodes[a], nodes[b]).set_parameters(r * OHMS, x * OHMS / OMEGA)
    for k, (g, b) in enumerate(grid["shunts"]):
        if abs(complex(g, b)) > 1e-6:
            add(dp.sp.ph1.Load(f"load{k}", OFF), nodes[k]).set_parameters(g * WATTS, -b * WATTS, VOLTS)
    units = [add(machine(k, u, voltages[u["bus"]]), nodes[u["bus"]]) for k, u in enumerate(grid["machines"])]
    fault = add(dp.sp.ph1.Switch("fault", OFF), nodes[grid["fault_bus"]], GROUND)
    fault.set_parameters(1e9, 1.0)

    simulation = dp.Simulation("fault", OFF)
    simulation.set_system(dp.SystemTopology(60, nodes, parts))
    simulation.set_domain(dp.Domain.SP)
    simulation.set_direct_solver_implementation(dp.DirectLinearSolverImpl.KLU)
    simulation.do_system_matrix_recomputation(True)
    simulation.set_time_step(STEP_S)
    simulation.set_final_time(5)
    for at_s, closed in ((0.1, True), (0.2, False)):
        simulation.add_event(dp.event.SwitchEvent(at_s, fault, closed))
    simulation.start()
    started = time.process_time()
    for _ in range(round(5 / STEP_S)):
        simulation.next()
    ended = time.process_time()
    speeds = [unit.attr("w_r").get() for unit in units]
    assert 5e-5 < max(abs(speed - 1) for speed in speeds) < 0.02, f"the run is no stable swing: {speeds}"
    return {"stepping_s": ended - started, "whole_s": ended - began}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as logs:
        os.chdir(logs)
        grid = json.load(sys.stdin)
        print(json.dumps(min((run(grid) for _ in range(7)), key=lambda times: times["stepping_s"])))

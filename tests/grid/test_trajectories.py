"""Each model against PSS/E's and OpenIPSL's own trajectories, signal by signal."""

import numpy as np
import pytest
from scipy.signal import lsim

from tests.grid.bench import Bench
from tests.grid.validation.trajectories import HERE, NEGLIGIBLE_PU, TRAJECTORIES, errors, recorded
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse import read_case


@pytest.mark.parametrize("name", TRAJECTORIES)
def test_every_signal_follows_the_other_simulator(shared, name):
    target = 0.005 if name.startswith("psse") else 0.02
    for signal, (error, share) in errors(name, shared / "samples").items():
        allowed = TRAJECTORIES[name].get("missed", {}).get(signal, target)
        assert share < allowed or (error < NEGLIGIBLE_PU and not signal.endswith("angle")), signal


@pytest.mark.parametrize(("model", "column"), [("GGOV1", "gGOV1.PMECH"), ("IEEEG1", "iEEEG1.PMECH_HP")])
def test_a_governor_fed_the_recorded_speed_gives_the_recorded_power(shared, model, column):
    """The rotor hardly feels its governor, so the whole run would not show an error in it."""
    times, theirs = recorded(f"openipsl/{model}", shared / "samples")
    case = read_case(HERE / "openipsl/one_machine.raw", HERE / f"openipsl/{model}.dyr")
    values = dict(zip(MODELS[model].parameters.split(), case.machines[0].devices[-1].values, strict=True))
    bench = Bench(model, {"p": theirs[column][0]}, **values)
    power = bench.run(times[-1], 0.01, speed=lambda t: np.interp(t, times, theirs["gENROU.w"]))
    assert abs(power(times) - theirs[column]).max() < 0.02 * np.ptp(theirs[column])


@pytest.mark.parametrize(("by_speed", "matches"), [(0, True), (1, False)])
def test_psse_s_classical_machine_has_no_division_by_the_speed(shared, by_speed, matches):
    """GENCLS's equation in PSS/E's Adams-Bashforth steps of 5 ms."""
    times, theirs = recorded("psse/GENCLS", shared / "samples")
    terminal = 1.04 * np.exp(1j * np.arcsin(0.5 * 0.05 / 1.04 / 1.05))
    emf = terminal + 0.2995 / 0.05 * (terminal - 1.05)

    def rates(angle, speed):
        torque = (0.5 - 2 * speed) / (1 + by_speed * speed) - abs(emf) * 1.05 * np.sin(angle) / 0.3995
        return np.array([120 * np.pi * speed, torque / (2 * 3.148)])

    states = [np.array([np.angle(emf), 0])]
    for _ in range(1800):
        states.append(states[-1] + 0.005 * (1.5 * rates(*states[-1]) - 0.5 * rates(*states[-2:][0])))
    angles = np.interp(1 + 0.005 * np.arange(1801), times, theirs[1])
    assert (abs(np.degrees(states)[:, 0] - angles).max() < 0.005 * np.ptp(theirs[1])) == matches


@pytest.mark.parametrize(("held", "matches"), [(True, True), (False, False)])
def test_exst1_s_miss_is_the_error_of_psse_s_steps(shared, held, matches):
    """Its transfer function gives PSS/E's field voltage, if PSS/E's voltage is held through each step."""
    times, theirs = recorded("psse/EXST1", shared / "samples")
    voltage, efd = (theirs[column][times > 0.9999] for column in (2, 6))
    error = voltage[0] - np.r_[voltage[1], voltage[1:]]  # the first row is from before the switching
    regulator = ([2000, 200], np.polymul(np.polymul([20, 1], [0.1, 1]), [0.01, 1]))
    ours = efd[0] + lsim(regulator, error, 0.005 * np.arange(len(error)), interp=not held)[1]
    assert (abs(ours - efd)[ours < 5.6].max() < 0.005 * np.ptp(efd)) == matches  # below its ceiling

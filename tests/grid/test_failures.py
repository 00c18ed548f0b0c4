"""Runs that could go wrong without a word: a wrong label, or a crash, where an error or nothing is due."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tsadaemon.errors import InputError
from tsadaemon.grid.engine import codegen, machine_code
from tsadaemon.grid.engine.dynamics import Dynamics, dynamics_of
from tsadaemon.grid.psse import shipped_case
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.simulator import simulate


def mild_faults(case, parameter, factors):
    """One for each factor, by which every machine's true `parameter` differs from the file's."""
    faults = line_fault(case, np.full(len(factors), case.find_branch("16-17")), 0.05)
    wrong = [names == parameter for _, names in dynamics_of(case).error_names]
    return replace(faults, errors=np.outer(np.log(factors), wrong))


def test_threads_that_compile_at_once_share_the_code_that_is_kept(monkeypatch):
    monkeypatch.setattr(codegen, "_code_by_shape", {})
    case = shipped_case(classical=True)
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(Dynamics, [case, case])
    assert (
        one.catalogue.table.tolist()
        == other.catalogue.table.tolist()
        == Dynamics(case).catalogue.table.tolist()
    )


def test_a_parameter_error_takes_the_transient_reactance_no_lower_than_the_subtransient(case39):
    dynamics = dynamics_of(case39)
    below = np.nanmin(dynamics.values_of("xd2") / dynamics.values_of("xq1")) * np.array([0.9, 0.5])
    runs = simulate(case39, mild_faults(case39, "xq1", [1, *below]))
    as_filed, lower, lowest = runs.max_spread_deg
    assert not runs.unstable.any()
    assert as_filed != lower == lowest


def test_a_run_that_blows_up_is_an_error_and_not_a_slip():
    case = shipped_case(classical=True)
    faults = mild_faults(case, "h", [1, 1e-9])
    with pytest.raises(InputError, match="a fault on 16-17 failed numerically"):
        simulate(case, faults)
    assert np.isnan(simulate(case, faults, strict=False).max_spread_deg).tolist() == [False, True]


def test_compiled_code_is_kept_on_disk_and_a_damaged_copy_is_not_run(monkeypatch, tmp_path):
    monkeypatch.setattr(
        machine_code, "lane_zeros", SimpleNamespace(stats=SimpleNamespace(cache_path=tmp_path))
    )
    graph = dynamics_of(shipped_case(classical=True)).catalogue.codes[0].graph
    code = machine_code.kept_on_disk("one", lambda: codegen.write_module(graph))
    assert machine_code.kept_on_disk("one", lambda: pytest.fail("it was compiled again")) == code
    (kept,) = tmp_path.iterdir()
    kept.write_bytes(kept.read_bytes()[:-100])
    assert machine_code.kept_on_disk("one", lambda: codegen.write_module(graph)) == code


def test_a_run_that_starts_past_the_slip_has_slipped_and_not_failed(case39, monkeypatch):
    start = Dynamics.start

    def a_turn_ahead(self, *phasors):
        machines = start(self, *phasors)
        ahead = np.eye(1, len(case39.machines))
        machines.nudge(7 * ahead, 0 * ahead)
        return machines

    monkeypatch.setattr(Dynamics, "start", a_turn_ahead)
    runs = simulate(case39, line_fault(case39, case39.find_branch("16-17"), 0.05))
    assert runs.slip_s[0] == pytest.approx(0.5, abs=0.005)
    assert runs.ahead[0].tolist() == [True] + [False] * 9

from dataclasses import replace

import numpy as np

from tsadaemon.grid.commitment import committed
from tsadaemon.grid.scenarios import FIELD, draw
from tsadaemon.grid.simulator import simulate


def test_plants_go_off_as_the_load_falls_and_none_runs_harder_than_at_the_peak(case39):
    share = np.repeat([1.0, 0.8, 0.5], 300)
    online = committed(case39, share, np.random.default_rng(0))
    off = (~online).sum(axis=1).reshape(3, -1).mean(axis=1)
    assert 0 == off[0] < off[1] < off[2]
    assert (online @ case39.dispatch >= share * case39.dispatch.sum() - 1e-9).all()
    assert online[:, case39.machine_buses == case39.slack].all()


def test_a_plants_units_go_together(case39):
    twice = replace(case39, machines=case39.machines * 2)
    online = committed(twice, np.full(100, 0.5), np.random.default_rng(0))
    assert not online.all()
    assert np.array_equal(online[:, :10], online[:, 10:])


def test_a_drawn_point_with_plants_off_is_at_rest_until_its_fault(case39):
    drawn = draw(case39, 32, 0, replace(FIELD, load_level=(0.6, 0.7), commitment=True))
    assert not drawn.online.all() and not drawn.generation[~drawn.online].any()
    quiet = replace(drawn, switchings=drawn.switchings[:, :0])
    angles = simulate(case39, quiet, record_s=1.0).angles_deg
    assert np.nanmax(np.ptp(angles, axis=1).T[drawn.online.T]) < 0.1

from itertools import groupby

from tsadaemon.service.status.problems import Problem, Problems

BLIND = {"no-data": Problem("no data", blind=True)}


def states(timeline):
    """One character a half second: `x` while the problem is there."""
    problems = Problems()
    for step, mark in enumerate(timeline):
        problems.update(BLIND if mark == "x" else {}, step / 2)
        yield problems.state[0]


def test_it_starts_blind_and_runs_as_soon_as_it_can():
    assert "".join(states("xxx...")) == "bbbrrr"


def test_a_glitch_is_not_reported():
    assert set(states("...xx..........x...")) == {"r"}


def test_an_urgent_problem_is_raised_at_once_and_still_held():
    problems, urgent = Problems(), {"no-data": Problem("no PMU", blind=True, urgent=True)}
    seen = [
        problems.update(now, at_s) or problems.state[0] for at_s, now in enumerate([{}, urgent, {}, {}, {}])
    ]
    assert "".join(seen) == "rbbbr"


def test_a_problem_is_raised_soon_and_cleared_once_it_stays_away():
    assert "".join(states("..xxxx........")) == "rrrrbbbbbbbrrr"


def test_a_flicker_is_raised_once_and_held():
    assert [state for state, _ in groupby(states(".." + "x.." * 50))] == ["r", "b"]


def test_a_slow_oscillation_settles_too():
    changes = "".join(state for state, _ in groupby(states(".." + ("xxxx" + "." * 20) * 30)))
    assert changes.replace("bd", "b").rstrip("b") == "rbrbr"


def test_a_problem_that_is_held_is_not_said_to_be_there():
    problems = Problems()
    for step, mark in enumerate(".." + ("xxxx" + "." * 20) * 5):
        problems.update(BLIND if mark == "x" else {}, step / 2)
        assert problems.state == "blind" or mark == "." or step < 72
    assert problems.state == "degraded"
    assert problems.raised["no-data"].text.startswith("This has cleared for now")


def test_blindness_outranks_and_comes_first():
    problems = Problems()
    problems.update({"store": Problem("full", firm=True)}, 0)
    assert problems.state == "degraded"
    problems.update({"store": Problem("full", firm=True), "broker": Problem("gone", True, True)}, 1)
    assert (problems.state, list(problems.raised)) == ("blind", ["broker", "store"])
    problems.update({}, 2)
    assert problems.state == "running"

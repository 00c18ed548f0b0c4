"""Each control against its block diagram worked by hand: the transfer function, then each limit and branch.

The bench starts at 1 pu voltage, 2 pu field current and voltage, and 0.8 pu power.
"""

import math

import numpy as np
import pytest

from tests.grid.bench import Bench
from tsadaemon.grid.models.blocks import exponential_saturation, saturation
from tsadaemon.grid.models.excitation import rectified

s = 1j * np.array([0.1, 1, 6, 40])
UNSATURATED = {"se1": 0}


def lag(t):
    return 1 / (1 + s * t)


def lead_lag(lead, t):
    return (1 + s * lead) * lag(t)


def washout(t):
    return s * t * lag(t)


def closed(forward, back):
    return forward / (1 + forward * back)


def near(value, within=1e-3):
    return pytest.approx(value, abs=within)


def dc(p, lead=1):
    return closed(lead * p.ka * lag(p.ta) / (p.ke + s * p.te), s * p.kf * lag(p.tf))


def ac(p, second_stage=1, kh=0):
    inner = closed(second_stage / (p.ke + s * p.te), kh * p.ke)
    return closed(lead_lag(p.tc, p.tb) * p.ka * lag(p.ta) * inner, p.ke * s * p.kf * lag(p.tf))


def two_lag_feedback(p):
    return s * p.kf * lag(p.tf) * lag(p.tf2)


def steam(p):
    stages = lag(p.t4) * (p.k1 + lag(p.t5) * (p.k3 + lag(p.t6) * (p.k5 + lag(p.t7) * p.k7)))
    return -p.k * lead_lag(p.t2, p.t1) * lag(p.t3) * stages


def gas(p):
    """From the error to the power."""
    pid = p.kpgov + p.kigov / s + s * p.kdgov * lag(p.tdgov)
    return pid * lag(p.tact) * p.kturb * lead_lag(p.tc, p.tb) * p.trate


def ramp_tracking(p):
    return (lead_lag(p.t8, p.t9) * lag(p.t9) ** (p.m - 1)) ** p.n


def pss2(p):
    return p.ks1 * lead_lag(p.t1, p.t2) * lead_lag(p.t3, p.t4)


def ieeest(p):
    notch = (1 + p.a5 * s + p.a6 * s**2) / (1 + p.a1 * s + p.a2 * s**2) / (1 + p.a3 * s + p.a4 * s**2)
    return notch * lead_lag(p.t1, p.t2) * p.ks * washout(p.t6)


SUPPLY = 6.0 - 0.577 * 0.1 * 2  # KP V - 0.577 KC Ifd, in the bridge's first mode
TRANSFER_FUNCTIONS = [
    ("IEEET1", UNSATURATED, "vs", dc),
    *(
        (name, UNSATURATED, "vs", lambda p: dc(p, lead_lag(p.tc, p.tb)))
        for name in ("EXDC1", "EXDC2", "ESDC1A")
    ),
    ("EXDC2", {}, "speed", lambda p: 0 * s),
    (
        "IEEET2",
        UNSATURATED,
        "v",
        lambda p: -lag(p.tr) * closed(p.ka * lag(p.ta), two_lag_feedback(p)) * lag(p.te),
    ),
    ("EXAC1", UNSATURATED, "vs", ac),
    ("ESAC1A", UNSATURATED, "v", lambda p: -lag(p.tr) * ac(p)),
    ("EXAC1", UNSATURATED | {"kf": 0}, "field_current", lambda p: -0.577 * p.kc - p.kd * lag(p.te)),
    ("EXAC2", UNSATURATED, "vs", lambda p: ac(p, p.kb, p.kh)),
    ("ESAC6A", UNSATURATED, "vs", lambda p: p.ka * lead_lag(p.tk, p.ta) * lead_lag(p.tc, p.tb) * lag(p.te)),
    (
        "ESAC6A",
        UNSATURATED | {"vfelim": 3.2},
        "vs",
        lambda p: (
            p.ka
            * lead_lag(p.tk, p.ta)
            * lead_lag(p.tc, p.tb)
            * closed(lag(p.te), p.kh * lead_lag(p.tj, p.th))
        ),
    ),
    (
        "ESST4B",
        {"ki": 0, "xl": 0},
        "vs",
        lambda p: (p.kpr + p.kir / s) * lag(p.ta) * closed((p.kpm + p.kim / s) * SUPPLY, p.kg),
    ),
    (
        "EXPIC1",
        UNSATURATED | {"ki": 0, "kc": 0.1},
        "vs",
        lambda p: (
            closed(p.ka * (1 + s * p.ta1) / s * lead_lag(p.ta3, p.ta2) * lag(p.ta4), two_lag_feedback(p))
            * SUPPLY
            * lag(p.te)
        ),
    ),
    ("SCRX", {}, "v", lambda p: 2 - p.k * lead_lag(p.ta_tb * p.tb, p.tb) * lag(p.te)),
    ("SCRX", {"cswitch": 1}, "v", lambda p: -p.k * lead_lag(p.ta_tb * p.tb, p.tb) * lag(p.te)),
    ("IEEEG1", {"k1": 0.5}, "speed", steam),
    # The valve starts where the curve rises by 0.3 in 0.4.
    ("WSIEG1", {"db1": 0, "db2": 0, "gv3": 0.8, "pgv3": 0.9}, "speed", lambda p: 0.75 * steam(p)),
    (
        "IEESGO",
        {"t3": 0},
        "speed",
        lambda p: (
            -p.k1
            * lead_lag(p.t2, p.t1)
            * lag(p.t4)
            * (1 - p.k2 + p.k2 * lag(p.t5) * (1 - p.k3 + p.k3 * lag(p.t6)))
        ),
    ),
    ("GGOV1", {"flag": 0, "kdgov": 2, "tc": 0.1, "dm": 0.5}, "speed", lambda p: -gas(p) - p.dm * p.trate),
    ("GGOV1", {"flag": 0, "kpgov": 0}, "speed", lambda p: -gas(p)),
    ("GGOV1", {}, "speed", lambda p: (0.8 + p.trate * p.kturb * p.wfnl) * lag(p.tb) - gas(p)),
    ("GGOV1", {"kimw": 0.02}, "p", lambda p: -(p.r + p.kimw / s) * lag(p.tpelec) / p.trate * gas(p)),
    (
        "GGOV1",
        {"flag": 0, "rselect": -1},
        "speed",
        lambda p: -gas(p) / (1 + p.r * (p.kpgov + p.kigov / s) * lag(p.tact)),
    ),
    *(
        ("IEEEST", {"a1": a1, "a2": a2, "a3": a3, "a4": a4, "a5": 1.0, "a6": 0.11}, "p", ieeest)
        for a1, a2, a3, a4 in (
            (1, 0.013, 0, 0),
            (0, 0, 1, 0.013),
            (1, 0, 0.02, 0),
            (1, 0.01, 0.1, 0),
            (1, 0.1, 1, 0.2),
        )
    ),
    ("PSS2A", {"t6": 0.02}, "speed", lambda p: washout(p.tw1) ** 2 * lag(p.t6) * ramp_tracking(p) * pss2(p)),
    (
        "PSS2A",
        {},
        "p",
        lambda p: washout(p.tw3) * p.ks2 * lag(p.t7) * (p.ks3 * ramp_tracking(p) - 1) * pss2(p),
    ),
    ("PSS2A", {"m": 0, "n": 0, "tw2": 0}, "speed", lambda p: washout(p.tw1) * pss2(p)),
    (
        "PSS2B",
        {},
        "speed",
        lambda p: washout(p.tw1) ** 2 * ramp_tracking(p) * pss2(p) * lead_lag(p.t10, p.t11),
    ),
    ("STAB1", {}, "speed", lambda p: p.k_t * washout(p.t) * lead_lag(p.t1_t3 * p.t3, p.t3) ** 2),
    (
        "STAB2A",
        {"k2": 1.2, "k5": 0.9},
        "p",
        lambda p: -((p.k2 * washout(p.t2)) ** 3) * (p.k4 + p.k3 * lag(p.t3)) * (p.k5 * lag(p.t5)) ** 2,
    ),
]


@pytest.mark.parametrize(("model", "values", "source", "by_hand"), TRANSFER_FUNCTIONS)
def test_the_transfer_function(model, values, source, by_hand):
    bench = Bench(model, **values)
    assert bench.gain(source, s) == pytest.approx(by_hand(bench.p), rel=2e-3, abs=1e-6)


FAST = UNSATURATED | {"te": 0.1}
LOW, HIGH = {"v": 0.7}, {"v": 1.3}
# Model, changed values, held inputs, and the output after 2 s.
SETTLED = [
    ("EXDC2", FAST, LOW, 0.7 * 5.5),
    ("EXDC2", FAST | {"kf": 0}, HIGH, 1.3 * -4.5),
    ("ESDC1A", FAST | {"kf": 0}, LOW, 5.0 / 0.8),
    ("EXDC1", FAST | {"vrmax": 0, "kf": 0, "se1": 0.08}, LOW, 3.8),  # E2
    ("IEEET2", FAST, LOW, 5.5),
    ("IEEET2", FAST, HIGH, -4.0),
    # VE = VR - KD Ifd, and Efd = VE - 0.577 KC Ifd.
    ("EXAC1", FAST, LOW, 9.0 - 0.8 - 0.577 * 0.4),
    ("EXAC1", FAST | {"vrmin": -7}, HIGH, 0),  # diodes cannot reverse it
    ("ESAC1A", FAST, LOW, 10.0 - 0.9 - 0.577 * 0.3),
    ("ESAC1A", FAST | {"vrmax": 6}, LOW, 6.0 - 0.9 - 0.577 * 0.3),
    # VFE = KB KL (VLR - VFE) under the field current limit, and KB (VAMAX - KH VFE) under the amplifier's.
    ("EXAC2", FAST, LOW, 9.0 * 8 / 9 - 1.0 - 0.577 * 0.2),
    ("EXAC2", FAST | {"vamax": 6}, LOW, 6.0 - 1.0 - 0.577 * 0.2),
    ("EXAC2", FAST | {"vrmax": 5}, LOW, 5.0 - 1.0 - 0.577 * 0.2),
    # VFE = VT VRMAX; or VAMAX - KH (VFE - VFELIM); or VAMAX - VHMAX.
    ("ESAC6A", FAST | {"kh": 0}, LOW, 7.0 - 1.2 - 0.577 * 0.3),
    ("ESAC6A", FAST | {"kh": 2, "vrmax": 99}, LOW, 24 / 3 - 1.2 - 0.577 * 0.3),
    ("ESAC6A", FAST | {"vhmax": 1, "vrmax": 99}, LOW, 11.0 - 1.2 - 0.577 * 0.3),
    ("ESST4B", {"ki": 0, "xl": 0}, LOW, 0.7 * 6 - 0.577 * 0.2),
    ("ESST4B", {"ki": 0, "xl": 0, "kim": 0, "kg": 0}, HIGH, -0.87 * 7.5),  # VBMAX
    ("ESST4B", {"ki": 0, "xl": 0, "kim": 0, "kg": 0, "vrmax": 0.5}, LOW, 0.5 * (0.7 * 6 - 0.577 * 0.2)),
    # |KP V + j (KI + KP XL) I| with I = -j0.5, and KP at 90 degrees: |j4.2 + 0.1 + j0.15|.
    ("ESST4B", {"kc": 0, "phase_deg": 90}, {"v": 0.7, "p": 0, "q": 0.35}, math.hypot(4.35, 0.1)),
    ("EXPIC1", {"te": 0, "ki": 0, "kc": 0}, LOW, 0.7 * 6),
    ("EXPIC1", {"te": 0, "ki": 0, "kc": 0, "vr1": 0.5}, LOW, 0.5 * 0.7 * 6),
    ("EXPIC1", {"te": 0, "ki": 0, "kc": 0, "vrmax": 0.6}, LOW, 0.6 * 0.7 * 6),
    ("EXPIC1", FAST | {"efdmax": 3}, LOW, 3.0),
    ("EXPIC1", FAST, HIGH, 0),
    ("EXPIC1", {"te": 0, "kp": 0, "ki": 0, "vr1": 3, "vrmax": 9}, LOW, 3.0),
    ("SCRX", {}, LOW, 0.7 * 5),
    ("SCRX", {"cswitch": 1}, HIGH, -3.0),
    ("SCRX", {}, {"field_current": -0.3}, 3.0),
    ("SCRX", {"rc_rfd": 0}, {"field_current": -0.3}, 2.0),
    ("IEESGO", {"t5": 0, "t6": 0}, {"speed": -0.02}, 0.9),
    ("IEESGO", {"t5": 0, "t6": 0}, {"speed": 0.05}, 0.3),
    ("WSIEG1", {}, {"speed": 0.0004}, 0.8),
    # The valve starts at 0.6, and the curve's slope is 1 from 0.4 to 0.7, and 1/3 above.
    ("WSIEG1", {"t5": 0, "t4": 0.1, "db2": 0}, {"speed": 0.0025}, 0.8 - 22 * 0.002),
    ("WSIEG1", {"t5": 0, "t4": 0.1, "db2": 0, "err": 0.0001}, {"speed": 0.0025}, 0.8 - 22 * 0.0024),
    ("WSIEG1", {"t5": 0, "t4": 0.1, "db2": 0}, {"speed": -0.0105}, 0.9 + 0.12 / 3),
    ("WSIEG1", {"t5": 0, "t4": 0.1, "db2": 0.05, "pmax": 0.7}, {"speed": -0.02}, 0.85),
    ("WSIEG1", {"iblock": 1, "pmin": 0}, {"speed": 0.02}, 0.8),
    ("WSIEG1", {"iblock": 2, "pmax": 0}, {"speed": -0.02}, 0.8),
    # Pm = Trate Kturb (valve - Wfnl).
    (
        "GGOV1",
        {"flag": 0, "ropen": 9, "tact": 0.1, "kpload": 0, "kiload": 0, "aset": 0},
        {"speed": -0.1},
        1.35 * 0.8,
    ),
    ("GGOV1", {"flag": 0, "rclose": -9, "tact": 0.1, "vmin": 0.4}, {"speed": 0.1}, 1.35 * 0.2),
    ("GGOV1", {"flag": 0, "db": 0.002}, {"speed": 0.001}, 0.8),
    (
        "GGOV1",
        {"flag": 0, "kigov": 0, "tact": 0.1, "minerr": -0.01, "aset": 0},
        {"speed": 0.1},
        0.8 - 1.35 * 0.1,
    ),
    ("PSS2A", {}, {"speed": lambda t: 0.05 * t * t}, 0.1),
    ("PSS2B", {"vs1max": 1e-6}, {"speed": 0.05}, 0),
    ("PSS2B", {"vs2min": 0.8}, {"p": 0}, 0),
    ("STAB1", {}, {"speed": -0.1}, -0.08),
    ("STAB2A", {}, {"p": lambda t: 0.8 + t * t}, -0.04),
]


@pytest.mark.parametrize(("model", "values", "inputs", "output"), SETTLED)
def test_where_a_limit_or_branch_leaves_the_output(model, values, inputs, output):
    assert Bench(model, **values).run(2, **inputs)(2) == near(output, 2e-3)


def test_a_ke_of_zero_starts_the_regulator_at_a_tenth_of_its_ceiling():
    """With the regulator thrown to its ceiling, TE dEfd/dt is the other nine tenths."""
    efd = Bench("IEEET1", ke=0, ta=0, tr=0).run(0.001, 0.001, v=0.5)
    assert (efd(0.001) - 2) / 0.001 == near(0.9 * 6.0 / 0.6, 0.01)


@pytest.mark.parametrize(
    ("model", "values"),
    [
        ("ESST4B", {"tr": 0, "ta": 0, "kg": 0, "kim": 0}),
        ("EXPIC1", {"tr": 0, "te": 0, "kf": 0, "ta2": 0, "ta4": 0}),
    ],
)
def test_an_integrator_does_not_wind_up_at_the_ceiling(model, values):
    efd = Bench(model, **values).run(1.1, v=lambda t: 0.5 if t < 1 else 1.0)
    assert efd(1.05) == near(2, 0.03)


def test_esac6a_s_limited_lead_lag_does_not_wind_up():
    """Held at VAMAX for long, it still leaves that as soon as its input does."""
    bench = Bench("ESAC6A", tr=0, ta=0, tb=2, tc=0.2, te=0.02, kh=0, vrmax=99, **UNSATURATED)
    efd = bench.run(1.2, v=lambda t: 0.5 if t < 1 else 1.0)
    assert efd(1.2) < efd(0.99) - 0.5


def slope(output, t):
    return (output(t + 0.1) - output(t)) / 0.1


@pytest.mark.parametrize(
    ("values", "speed", "valve_rate"),
    [
        ({"rclose": -0.2}, 0.1, -0.2),
        ({"ropen": 0.03}, -0.1, 0.03),
        (
            {"kpgov": 30, "ta": 0.05, "kpload": 0, "kiload": 0},
            -0.01,
            10 * 0.01,
        ),  # Ka Aset: the speed is steady
        ({"kpgov": 0.1, "kigov": 0.01, "ta": 0.02}, lambda t: 0.03 * t, 10 * (0.01 - 0.03)),
    ],
)
def test_ggov1_s_limits_on_the_valve_s_rate(values, speed, valve_rate):
    bench = Bench("GGOV1", flag=0, tact=0.05, tb=0, **values)
    assert slope(bench.run(0.7, speed=speed), 0.6) == near(1.35 * valve_rate, 2e-3)


@pytest.mark.parametrize("dm", [0, -2])
def test_ggov1_settles_at_its_load_limit(dm):
    """Fuel x speed^Dm comes to Ldref / Kturb + Wfnl."""
    bench = Bench("GGOV1", flag=0, ldref=0.95, tfload=0.2, tsa=0, tsb=0, kiload=3, dm=dm)
    fuel = (0.95 / 1.5 + 0.2) / 0.99**dm
    assert bench.run(8, 0.01, speed=-0.01)(8) == near(1.35 * (fuel - 0.2))


def test_ggov1_s_engine_delay():
    prompt, late = (Bench("GGOV1", flag=0, teng=teng).run(1.5, speed=0.1) for teng in (0, 0.3))
    assert late(1.3) == near(prompt(1.0), 2e-3)


def test_the_rectifier_s_three_modes():
    loads = (-0.1, 0.2, 0.6, 0.9, 1.1)
    by_hand = (1, 1 - 0.577 * 0.2, math.sqrt(0.75 - 0.36), 1.732 * 0.1, 0)
    assert [rectified(3.0, 3 * load) / 3 for load in loads] == pytest.approx(by_hand)


def test_saturation_passes_through_its_two_points():
    assert [saturation(x, 2.8, 0.1, 3.7, 0.35) / x for x in (1.0, 2.8, 3.7)] == pytest.approx([0, 0.1, 0.35])
    assert [exponential_saturation(x, 0.1, 0.4) for x in (1.0, 1.2, 1.44)] == pytest.approx([0.1, 0.4, 1.6])


def test_a_first_point_of_zero_means_no_saturation():
    assert saturation(1.15, 1.0, 0.0, 1.2, 1.0) == exponential_saturation(1.15, 0.0, 1.0) == 0

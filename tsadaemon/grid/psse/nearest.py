"""The supported model that comes closest to each unsupported one, and how it takes over the record's values.

A record's values are named as its stand-in names them, so most carry over as they are. The rest are worked
out to keep what matters in the first seconds: an exciter's gain and ceiling, and a governor's droop.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace as Values

from tsadaemon.grid.case import Device
from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse.catalogue import Kind


@dataclass(frozen=True)
class StandIn:
    model: str
    layout: str  # the record's leading values; none where they are not known, and typical ones are used
    derived: Callable[[Values], dict[str, float]] = lambda _: {}

    def device(self, values: Sequence[float]) -> Device:
        named = dict(zip(self.layout.split(), values, strict=True))
        named |= self.derived(Values(**named))
        return Device(
            self.model, tuple(named.get(name, 0.0) for name in MODELS[self.model].parameters.split())
        )


def _same_as(model: str) -> StandIn:
    return StandIn(model, MODELS[model].parameters)


def _static(gain: float, ceiling: float, floor: float, lag_s: float = 0.02) -> dict[str, float]:
    """For SEXS, or for a bridge with no limit but that of its output."""
    sexs = {"k": gain, "te": lag_s, "emax": ceiling, "emin": floor}
    wide = {"vimax": 99.0, "vimin": -99.0, "vamax": 999.0, "vamin": -999.0}
    return sexs | wide | {"ka": gain, "ta": lag_s, "vrmax": ceiling, "vrmin": floor}


def _pid(v: Values) -> dict[str, float]:
    """A PID regulator as a gain and a lead-lag: its integral adds little within a swing."""
    return {"ka": v.ka * v.kp, "tc": v.td + v.kd_pid / v.kp, "tb": v.td}


def _ac7b(v: Values) -> dict[str, float]:
    """Its inner loop makes the alternator fast, and sets the gain."""
    gain = v.kpr / (v.kf1 + v.kf2) if v.kf1 + v.kf2 else v.kpr * v.kpa * (v.kp or 1)
    ceiling = min(v.vfemax or 99, v.vamax * (v.kp or 1)) / (v.ke + v.kd + max(v.se1, v.se2))
    return _static(gain, min(ceiling, 1.5 * max(v.e1, v.e2) or 10), 0.0, lag_s=0.1)


def _hydro(droop: float, kp: float, ki: float) -> dict[str, float]:
    return {"r": abs(droop), "r_temporary": 1 / kp, "tr": kp / ki, "tf": 0.05, "at": 1.0}


_SATURATION = "e1 se1 e2 se2"
_USUAL_EFD = 2.0  # where a gain goes with the field voltage
_STEAM = {"r": 0.05, "t1": 0.5, "vmax": 1.0, "t2": 2.1, "t3": 7.0}
_AC4 = StandIn(
    "SEXS",
    "tr vimax vimin tc tb ka ta vrmax vrmin kc",
    lambda v: _static(v.ka, v.vrmax, v.vrmin, v.ta) | {"ta_tb": v.tc / v.tb if v.tb else 0.0},
)
_ST2 = "tr ka ta vrmax vrmin ke te kf tf kp ki kc efdmax"
_ST2A = StandIn("IEEET1", _ST2, lambda v: {"ka": v.ka * (v.kp or 1), "vrmax": v.ke * v.efdmax})
_TYPE_3 = StandIn(
    "IEEET1", "tr ka ta vrmax vrmin te kf tf kp ki vbmax ke", lambda v: {"vrmax": v.vrmax + v.vbmax}
)
_ST5 = StandIn(
    "ESST1A", "tr tc tb tc1 tb1 kr vrmax vrmin t1 kc", lambda v: _static(v.kr, v.vrmax, v.vrmin, v.t1)
)
_TPJ = StandIn(
    "GENROU",
    "td1 td2 tq1 tq2 h d xd xq xd1 xq1 xd2 xq2 xl s10 s12",
    lambda v: {} if v.tq1 else {"tq1": 1.0, "xq1": v.xq},  # salient poles
)
# WECC's usual values, for what the older and newer inverter models do not give.
_CONVERTER = {
    "tg": 0.02,
    "rrpwr": 10.0,
    "volim": 1.2,
    "lvpnt1": 0.8,
    "lvpnt0": 0.4,
    "iolim": -1.3,
    "khv": 0.7,
}
_SUPPORT = {"vdip": 0.9, "vup": 1.1, "trv": 0.02, "kqv": 2.0, "iqh1": 1.0, "iql1": -1.0, "imax": 1.1}
_SUPPORT |= {"tiq": 0.02, "tpord": 0.02, "pmax": 1.0, "vmax": 1.1, "vmin": 0.9}
_LOW_VOLTAGE_LOGIC = "zerox brkpt lvpl1 volim most_iq rrpwr tfltr"


def _converter(layout: str, **fixed: float) -> StandIn:
    return StandIn("REGCA1", layout, lambda v: _CONVERTER | vars(v) | fixed)


STAND_INS = {
    # Supported models that earlier bundles may have replaced by a relative.
    "WSIEG1": _same_as("IEEEG1"),
    "GENROE": _same_as("GENROU"),
    "GENSAE": _same_as("GENSAL"),
    "ESDC1A": _same_as("IEEEX1"),
    # Machines
    **dict.fromkeys(["GENTPF", "GENTPJ", "GENTPJ1", "GENTPJU1"], _TPJ),
    "GENDCO": _same_as("GENROU"),
    "GENTRA": StandIn(
        "GENSAL",
        "td1 h d xd xq xd1 s10 s12",
        lambda v: {"xd2": v.xd1, "xl": v.xd1 / 2, "td2": 0.05, "tq2": 0.05},
    ),
    # DC exciters
    "IEEEX2": StandIn("IEEET2", f"tr ka ta tb tc vrmax vrmin ke te kf tf tf2 {_SATURATION}"),
    "IEEX2A": StandIn("IEEEX1", f"tr ka ta tb tc vrmax vrmin ke te kf tf {_SATURATION}"),
    "IEET1A": StandIn("IEEET1", "ka ta vrmax vrmin ke te kf tf efdmin e1 se1 e2 se2"),
    "IEET1B": StandIn("IEEET1", f"tr vsmax vsmin ka ta vrmax vrmin ta2 kf tf ke te {_SATURATION}"),
    "DC4B": StandIn(
        "ESDC2A", f"oel uel tr kp ki kd_pid td vrmax vrmin ka ta ke te kf tf vemin {_SATURATION}", _pid
    ),
    # AC exciters
    "EXAC1A": _same_as("EXAC1"),
    "ESAC2A": StandIn(
        "EXAC2",
        f"tr tb tc ka ta vamax vamin kb vrmax vrmin te vlr kh kf tf kc kd ke {_SATURATION}",
        lambda _: {"kl": 4.0},
    ),
    "EXAC3": StandIn(
        "EXAC1",
        f"tr tb tc ka ta vamax vamin te klv kr kf tf kn efdn kc kd ke vlv {_SATURATION}",
        lambda v: {"ka": v.ka * v.kr * _USUAL_EFD, "vrmax": v.vamax * v.kr * _USUAL_EFD},
    ),
    "ESAC3A": StandIn(
        "EXAC1",
        f"tr tb tc ka ta vamax vamin te vemin kr kf tf kn efdn kc kd ke vrmax {_SATURATION}",
        lambda v: {"ka": v.ka * v.kr * _USUAL_EFD, "vrmin": v.vamin * v.kr * _USUAL_EFD},
    ),
    "EXAC4": _AC4,
    "ESAC4A": _AC4,
    "ESAC5A": StandIn("IEEET2", f"tr ka ta vrmax vrmin ke te kf tf tf2 tf3 {_SATURATION}"),
    "AC7B": StandIn(
        "SEXS",
        "tr kpr kir kdr tdr vrmax vrmin kpa kia vamax vamin kp kl kf1 kf2 kf3 tf3 kc kd ke te vfemax vemin "
        + _SATURATION,
        _ac7b,
    ),
    "AC8B": StandIn(
        "EXAC1",
        f"tr kp ki kd_pid td pidmax pidmin ka ta vrmax vrmin kc kd ke te vfemax vemin {_SATURATION}",
        lambda v: _pid(v) | {"vrmax": min(v.vrmax, v.vfemax or v.vrmax)},
    ),
    "ESAC8B": StandIn("EXAC1", f"tr kp ki kd_pid td ka ta vrmax vrmin te ke {_SATURATION}", _pid),
    "EXBAS": StandIn(
        "EXAC1",
        f"tr kp ki ka ta tb tc vrmax vrmin kf tf tf1 tf2 ke te kc kd {_SATURATION}",
        lambda v: {"ka": v.ka * v.kp},
    ),
    # Static exciters
    "EXST2": StandIn("IEEET1", _ST2, lambda v: {"vrmax": v.ke * v.efdmax}),
    "EXST2A": _ST2A,
    "ESST2A": _ST2A,
    "IEEET3": _TYPE_3,
    "IEEEX3": _TYPE_3,
    "EXST3": StandIn(
        "ESST3A",
        "tr vimax vimin ka tc tb km tm vmmax vmmin kg kp ki vbmax kc xl vgmax phase_deg",
        lambda _: {"vrmax": 99.0, "vrmin": -99.0},
    ),
    "ST5B": _ST5,
    "URST5T": _ST5,
    "ST6B": StandIn(
        "EXST1",
        "oel tr kpa kia kda tda vamax vamin kff km kci klr ilr vrmax vrmin kg tg",
        lambda v: _static(v.kpa * (v.kff + v.km) / (1 + v.km * v.kg), v.vrmax, v.vrmin),
    ),
    "ST7B": StandIn(
        "EXST1",
        "oel uel tr tg tf vmax vmin kpa vrmax vrmin kh kl tc tb",
        lambda v: _static(v.kpa, v.vrmax, v.vrmin),
    ),
    "EXNI": StandIn("SEXS", "tr ka ta vrmax vrmin", lambda v: _static(v.ka, v.vrmax, v.vrmin, v.ta)),
    "BBSEX1": StandIn(
        "SCRX",
        "te k t1 t2 t3 t4 vrmax vrmin emax emin",
        lambda v: {"tb": v.t2, "ta_tb": v.t1 / v.t2},
    ),
    # Governors. Those ending in D or DU add a dead band to a supported one.
    **{
        model + ending: _same_as(model)
        for model in ("TGOV1", "GAST", "HYGOV", "IEEEG1", "IEESGO", "GGOV1")
        for ending in ("D", "DU")
    },
    "TGOV2": StandIn("TGOV1", "r t1 vmax vmin k t3 dt", lambda v: {"t2": v.k * v.t3}),
    "TGOV3": StandIn("IEEEG1", "k t1 t2 t3 uo uc pmax pmin t4 k1 t5 k3 t6 k5"),
    "IEEEG2": StandIn("IEESGO", "k1 t1 t2 t3 pmax pmin t4"),
    "IEEEG3": StandIn("HYGOV", "tg tf velm uc gmax gmin r r_temporary tr tw", lambda _: {"at": 1.0}),
    "PIDGOV": StandIn(
        "HYGOV",
        "feedback r treg kp ki kd ta tg dturb g0 g1 p1 g2 p2 p3 gmax gmin atw tw velm",
        lambda v: _hydro(v.r, v.kp, v.ki),
    ),
    "WPIDHY": StandIn(
        "HYGOV", "treg r kp ki kd ta tg velm velmin gmax gmin tw", lambda v: _hydro(v.r, v.kp, v.ki)
    ),
    "DEGOV1": StandIn(
        "TGOV1",
        "feedback t1 t2 t3 k t4 t5 t6 td vmax vmin r",
        lambda v: {"r": v.r or 0.05, "t1": 0.5, "t2": 0, "t3": 0},
    ),
    "GAST2A": StandIn("TGOV1", "w", lambda v: {"r": 1 / v.w, "t1": 0.5, "vmax": 1.0}),
    "COMP": StandIn("IEEEVC", "xe", lambda v: {"comp_x": -v.xe}),
    # Inverter plants
    **dict.fromkeys(
        ["REGCB1", "REGCBU1"],
        _converter("rate_flag pq_flag tg tfltr iqrmax iqrmin rrpwr", lvpnt1=0.1, lvpnt0=0),
    ),
    **dict.fromkeys(["WT4G1", "PVGU1"], _converter(f"tiq tg {_LOW_VOLTAGE_LOGIC}", lvplsw=1)),
    "WT3G1": _converter(""),
    "WT3G2": _converter(f"turbines tiq tg kpll kipll pllmax mw {_LOW_VOLTAGE_LOGIC}", lvplsw=1),
    **dict.fromkeys(
        ["REECC1", "REECCU1"],
        StandIn(
            "REECA1", f"{MODELS['REECB1'].parameters} {MODELS['REECA1'].parameters.partition('tpord')[2]}"
        ),
    ),
    **dict.fromkeys(
        ["REECD1", "REECDU1"],
        StandIn(
            "REECA1",
            "pfflag vflag qflag pflag pqflag vcmpflag vdip vup trv dbd1 dbd2 kqv iqh1 iql1 vref0 iqfrz "
            "iq_hold_s thld2 tp qmax qmin vmax vmin kqp kqi kvp kvi vbias tiq dpmax dpmin pmax pmin imax "
            "tpord",
        ),
    ),
    **dict.fromkeys(["WT3E1", "WT4E1", "PVEU1"], StandIn("REECA1", "", lambda _: _SUPPORT)),
    # These relays take the plant's whole bus off, and their stand-ins only the plant.
    "VTGDCAT": _same_as("VTGTPAT"),
    "FRQDCAT": _same_as("FRQTPAT"),
    # DC lines whose records start as CDC4T's does
    **dict.fromkeys(["CDC4", "CDC6", "CDC6T", "CDC6TA"], _same_as("CDC4T")),
    # Stabilisers. Any other is left out: one with another's tuning could make a swing grow.
    "IEE2ST": StandIn("ST2CUT", MODELS["ST2CUT"].parameters, lambda _: {"vcu": 0.0, "vcl": 0.0}),
}
# A motor-driven rheostat barely moves within a run, so a constant field voltage is nearer than any regulator.
_RHEOSTATS = ("IEEET4", "IEEET5", "IEET5A", "IEEEX4", "DC3A")
TYPICAL = {
    Kind.EXCITER: StandIn("SEXS", "", lambda _: _static(100.0, 5.0, -4.0, 0.05) | {"ta_tb": 0.1, "tb": 10.0}),
    Kind.GOVERNOR: StandIn("TGOV1", "", lambda _: _STEAM),
}


def stand_in_for(model: str, kind: Kind) -> StandIn | None:
    if model in STAND_INS:
        return STAND_INS[model]
    return None if model in MODELS or model in _RHEOSTATS else TYPICAL.get(kind)

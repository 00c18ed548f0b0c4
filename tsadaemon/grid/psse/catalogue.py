"""What a DYR record is for, where the simulator has no model of it. Mostly its name tells."""

import re
from enum import StrEnum
from functools import lru_cache

from tsadaemon.grid.models import MODELS
from tsadaemon.grid.psse.records import Record


class Kind(StrEnum):
    PLANT = "plant"
    EXCITER = "exciter"
    GOVERNOR = "governor"
    STABILISER = "stabiliser"
    LIMITER = "field limiter"
    CONTROL = "plant control"
    PLANT_RELAY = "plant relay"
    RELAY = "relay"
    SHEDDING = "load shedding"
    LOAD = "load model"
    CONVERTER = "DC or FACTS control"
    FOREIGN = "another simulator's disturbance"
    SLOW = "a control that takes longer than a run"
    MONITOR = "a monitor, which changes nothing"
    UNKNOWN = "unknown"


PASSED_OVER = (Kind.FOREIGN, Kind.SLOW, Kind.MONITOR)
# Their second field may look like a machine's id, but they belong to a load or to the network.
NOT_OF_A_PLANT = (Kind.RELAY, Kind.SHEDDING, Kind.LOAD, Kind.CONVERTER, *PASSED_OVER)

_SCOPE = "(BL|OW|ZN|AR|AL)"  # a load's model is for a bus, an owner, a zone, an area or all
_NAMES = {  # the first that fits
    Kind.FOREIGN: "TOGGLER?|FAULT|ALTER",
    Kind.SLOW: f"OLTC.*|OLPS.*|U?LCFB1|EXTL{_SCOPE}",
    Kind.MONITOR: "GNSCN[12]|GENTM[CZ]|SYSANG|RELANG|RELAY[23]|FLOW[13]?|VOLMAG|VSCAN|TOTA",
    Kind.SHEDDING: f"(LDSH|LDS3|LVSH|LVS3|DLSH|LDST|UVUF){_SCOPE}.*",
    Kind.LOAD: f"(IEEL|CIM[56W]|CLOD|CMLD|ACMT|LDFR){_SCOPE}.*",
    Kind.PLANT_RELAY: "(VTG|FRQ)(TPA|DCA)T?|LOEXR1T?|VPERHZ.*",
    Kind.RELAY: "DISTR1|CIROS1|DPDTR1|RXR1|SCGAP2|SLLP1|SLNOS1|SLYPN1|TIOCR1|OSSCAN",
    Kind.CONVERTER: "CDC.*|CEEL.*|CHVDC.*|MTDC.*|VSCDC.*|CSTCNT|SVSMO3.*",
    Kind.PLANT: "(GEN|REG|WT[1-4]G|PVGU|PVD1|DERA|CIMTR|CSV|CSTAT|CBEST).*",
    Kind.LIMITER: "(MAXEX|MNLEX|OEL|UEL|SCL[12]|BASOEL).*",
    Kind.CONTROL: "(REEC|REPC|WT|PVEU|PANEL|IRRAD).*|IEEEVC|COMP(CC)?|REMCMP|CCOMP.*",
    Kind.STABILISER: "(PSS|STAB|OSTB|PTIST).*|IEE2ST|IVOST|BEPSST|SYNAXB.*",
    Kind.EXCITER: r"(EX|ES[ADSU]|[AD]C\d|ST\d|IEEE?[TX]\d|REX|URST|URHI|BBSEX|BUDCZT|CELIN|EMAC).*|IVOEX",
    Kind.GOVERNOR: r".*(GOV|GAST).*|(IEEEG\d|IEESGO|WSIEG|WSHY|WPIDHY|WESGO|HYG|H6E|TWDM|URGS).*"
    "|TURCZT|URCSCT|CRCMGV|IVOGO|SHAF25",
}
# A user-written model of a machine says what it is, in the field after its name.
_USER_CODES = {
    "1": Kind.PLANT,
    "2": Kind.CONTROL,
    "3": Kind.STABILISER,
    "4": Kind.EXCITER,
    "5": Kind.GOVERNOR,
    "6": Kind.LIMITER,
    "7": Kind.LIMITER,
    "101": Kind.PLANT,
}

# Other names of supported models: with a U while they were still user-written, and REPCA1 for wind.
_ALIASES = {
    **{
        f"{stem}U1": f"{stem}1"
        for stem in ("REGCA", "REECA", "REECB", "REPCA", "WTDTA", "WTARA", "WTPTA", "WTTQA")
    },
    **dict.fromkeys(["REPCTA1", "REPCTAU1"], "REPCA1"),
}


def standard_name(model: str) -> str:
    return _ALIASES.get(model, model)


def model_of(record: Record) -> str:
    model = record.text("MODEL")
    return record.text("USER_MODEL", model) if model.startswith("USR") else model


def values_of(record: Record) -> tuple[str, ...]:
    """What follows the id; in a user-written model, its name and six counts; in a relay, its name."""
    if kind_of(record) == Kind.PLANT_RELAY and record.text("MODEL").startswith(("VTG", "FRQ")):
        return record.fields[2:]
    return record.fields[10 if record.text("MODEL").startswith("USR") else 3 :]


def kind_of(record: Record) -> Kind:
    model, written_as = model_of(record), record.text("MODEL")
    if model in MODELS and MODELS[model].role == "generator":
        return Kind.PLANT
    if model in MODELS and MODELS[model].role == "load":  # with no scope in its name, so no reader takes it
        return Kind.LOAD
    if written_as == "USRMDL" and record.text("USER_CODE") in _USER_CODES:
        return _USER_CODES[record.text("USER_CODE")]
    by_name = kind_by_name(model)
    return Kind.LOAD if written_as == "USRLOD" and by_name == Kind.UNKNOWN else by_name


@lru_cache(maxsize=1024)
def kind_by_name(model: str) -> Kind:
    return next((kind for kind, names in _NAMES.items() if re.fullmatch(names, model)), Kind.UNKNOWN)

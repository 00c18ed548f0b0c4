"""The sections of a RAW file and the fields of their records, version by version. `-` is a field not used."""

from functools import cache

OLDEST = 23  # loads in the bus records, and transformers among the branches
OWN_LOADS = 24  # loads have records of their own, and until version 27 transformers do not
VERSIONS = (OLDEST, 24, 25, 26, 29, 30, 31, 32, 33, 34, 35)


def sections(version: int) -> list[str]:
    if version == OLDEST:
        return "bus machine branch adjustment area dc switched correction multi_dc - - - - facts".split()  # noqa: SIM905
    if version <= 26:
        order = "bus load machine branch adjustment area dc switched correction multi_dc - - - - facts"
    elif version <= 30:
        order = "bus load machine branch transformer area dc vsc switched correction multi_dc - - - - facts"
    else:
        order = f"bus load shunt machine branch {'switch' * (version >= 34)} transformer area dc vsc"
        order += " correction multi_dc - - - - facts switched gne motor"
    return order.split()


@cache
def fields(section: str, version: int) -> str:
    """The names of a record's fields; for a record of several lines, of one of those lines."""
    by_version = _FIELDS.get(section, {OLDEST: ""})
    return by_version[max(since for since in by_version if since <= version)]


_RATINGS = "- " * 12

# By the version that brought each layout in.
_FIELDS = {
    "bus": {
        OLDEST: "I IDE PL QL GL BL AREA VM VA NAME BASKV ZONE",
        OWN_LOADS: "I NAME BASKV IDE GL BL AREA ZONE VM VA OWNER",
        31: "I NAME BASKV IDE AREA ZONE OWNER VM VA",
    },
    "load": {
        OWN_LOADS: "I ID STATUS AREA ZONE PL QL IP IQ YP YQ OWNER",
        34: "I ID STATUS AREA ZONE PL QL IP IQ YP YQ OWNER - - DGENP DGENQ DGENF",
    },
    "shunt": {31: "I - STATUS GL BL"},
    "machine": {
        OLDEST: "I ID PG QG QT QB VS IREG MBASE ZR ZX RT XT GTAP STATUS",
        35: "I ID PG QG QT QB VS IREG - MBASE ZR ZX RT XT GTAP STATUS",
    },
    "branch": {
        OLDEST: "I J CKT R X B - - - RATIO ANGLE GI BI GJ BJ STATUS",
        29: "I J CKT R X B - - - GI BI GJ BJ STATUS",
        34: f"I J CKT R X B - {_RATINGS} GI BI GJ BJ STATUS",
    },
    "switch": {34: f"I J CKT X {_RATINGS} STATUS"},
    "transformer": {29: "I J K CKT CW CZ CM MAG1 MAG2 - - STATUS - - - - - - - - - ZCOD"},
    "impedances": {29: "R1-2 X1-2 SBASE1-2 R2-3 X2-3 SBASE2-3 R3-1 X3-1 SBASE3-1"},
    "winding": {
        29: "WINDV NOMV ANG - - - COD - - - - - - TAB",
        34: f"WINDV NOMV ANG {_RATINGS} COD - - - - - - TAB",
        35: f"WINDV NOMV ANG {_RATINGS} COD - - - - - - - TAB",
    },
    "switched": {
        OLDEST: "I - - - - BL",
        29: "I - - - - - BL",
        30: "I - - - - RMPCT RMIDNT BL",
        32: "I - - STATUS - - - - - BL",
        35: "I - - - STATUS - - - - - - BL",
    },
    "correction": {OLDEST: "I"},
    "dc": {OLDEST: "NAME STATUS RDC SETVL VSCHD VCMOD RCOMP DELTI"},
    "vsc": {29: "- STATUS"},
    "multi_dc": {OLDEST: "- NCONV NDCBS NDCLN STATUS"},
    "converter": {OLDEST: "I NB ANMX ANMN RC XC EBAS TR TAP"},
    "facts": {OLDEST: "- I J STATUS"},
    "motor": {31: "I - STATUS"},
}

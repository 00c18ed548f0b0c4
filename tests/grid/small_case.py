"""A case of three buses, in every version of the RAW format."""

import numpy as np

DYR = "901 'GENCLS' 1 5.0 1.0 /\n7 'GENCLS' 1 4.0 0.0 /\n"
RATINGS = "0," * 12
V33 = {
    "bus": "901,'A, B/C',20,3,1,1,1,1.02,0\n7,'B',230,2,1,1,1,1.01,-3\n40,'C',230,1,1,1,1,0.98,-5",
    "load": "40,'1',1,1,1,150,30,0,0,0,0",
    "shunt": "40,'1',1,1,20",
    "machine": "901,'1',100,10,99,-99,1.02,0,200,0,0.3,0,0,1,1\n7,'1',50,5,99,-99,1.01,0,80,0,0.25,0,0,1,1",
    "branch": "7,-40,'1',0.01,0.1,0.02,0,0,0,0,0.01,0,0.03,1\n7,40,'2',0.01,0.1,0.02,0,0,0,0,0,0,0,0",
    "transformer": "901,40,0,'1',1,1,1,0,0,2,'T',1\n0.002,0.05,100\n1.05,0,10\n1,0",
    "area": "1,0,0,10,'AREA'",
    **dict.fromkeys(["dc", "vsc", "correction", "multi_dc", "sections", "zone", "transfer", "owner"], ""),
    "facts": "",
    "switched": "7,1,0,1,1.05,0.95,0,100,'',15,1,15",
}
V34 = (
    {"settings": "GENERAL, THRSHZ=0.0001\nRATING, 1, 'RATE1', 'SET 1'"}
    | dict(list(V33.items())[:4])
    | {"branch": f"@! I, J\n7,40,'1',0.01,0.1,0.02,'NAME',{RATINGS}0,0.01,0,0.03,1", "switch": ""}
    | dict(list(V33.items())[5:])
)
VERSIONS = {
    23: {
        "bus": "901,3,0,0,0,0,1,1.02,0,'A',20,1\n7,2,0,0,0,0,1,1.01,-3,'B',230,1\n"
        "40,1,150,30,1,20,1,0.98,-5,'C',230,1",
        "machine": V33["machine"],
        "branch": "7,-40,'1',0.01,0.1,0.02,0,0,0,0,0,0,0.01,0,0.03,1\n901,40,'1',0.002,0.05,0,0,0,0,1.05,10",
        **dict.fromkeys(["adjustment", "area", "dc"], ""),
        "switched": "7,1,1.05,0.95,0,15,1,15",
    },
    30: {
        "bus": "901,'A',20,3,0,0,1,1,1.02,0\n7,'B',230,2,0,0,1,1,1.01,-3\n40,'C',230,1,1,20,1,1,0.98,-5,1",
        **{name: V33[name] for name in ["load", "machine", "branch", "transformer", "area", "dc", "vsc"]},
        "switched": "7,1,1.05,0.95,0,100,'',15,1,15",
    },
    31: V33 | {"switched": "7,1,1.05,0.95,0,100,'',15,1,15"},
    32: V33,
    33: V33,
    34: V34,
    35: V34
    | {
        "machine": "901,'1',100,10,99,-99,1.02,0,0,200,0,0.3,0,0,1,1\n7,'1',50,5,99,-99,1.01,0,0,80,0,0.25",
        "switched": "7,'1',1,0,1,1.05,0.95,0,0,100,'',15,1,1,15",
    },
}
VERSIONS[26] = {name: VERSIONS[30][name] for name in ("bus", "load")} | dict(list(VERSIONS[23].items())[1:])
VERSIONS[29] = VERSIONS[30] | {"switched": "7,1,1.05,0.95,0,'',15.0,1,15.0"}


def raw_text(version=33, **changes):
    sections = (VERSIONS[version] | changes).values()
    header = f"0, 100.0, {version}, 0, 1, 60.0 / a case" if version > 30 else "0 100.0"
    header += " / PSS/E-29.5    THU, JAN 01 2004" * (version == 29)
    return f"{header}\nA title\n\n" + "".join(f"{text}\n0 / end\n".lstrip() for text in sections) + "Q\n"


def adding(**records):
    return raw_text(**{name: f"{V33[name]}\n{text}" for name, text in records.items()})


def imbalance(case):
    current = case.shunt * case.voltage
    np.add.at(current, case.ends, np.einsum("bij,bj->bi", case.admittances, case.voltage[case.ends]))
    power = case.voltage * current.conj() + case.load
    np.subtract.at(power, case.machine_buses, [machine.power for machine in case.machines])
    return power

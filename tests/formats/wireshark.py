"""What Wireshark reads in a capture: the independent check of our C37.118."""

import re
import shutil
import subprocess
from datetime import UTC, datetime

import numpy as np
import pytest

needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
_STAT_FIELD = re.compile(r"^ +((?:[01.]{4} ){4})= ", re.MULTILINE)


def dissect(path):
    command = ["tshark", "-n", "-r", path, "-V", "-O", "synphasor"]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def data_frames(text):
    """Arrays with a row for each data frame, named as in a recording."""
    rows = []
    for frame in text.split("IEEE C37.118 Synchrophasor Protocol, ")[1:]:
        if not frame.startswith("Data Frame"):
            continue
        second = datetime.strptime(re.search(r"SOC time stamp: (.*?)\.", frame)[1], "%b %d, %Y %H:%M:%S")
        fraction_ms = float(re.search(r"Fraction of second: ([\d.]+)", frame)[1])
        stations = [station.partition("Phasors (")[0] for station in frame.split('Station: "')[1:]]
        pairs = re.findall(r"Phasor #.*alt +(-?[\d.]+|-?nan)\+j *(-?[\d.]+|-?nan)", frame)
        rows.append(
            {
                "t_ns": int(second.replace(tzinfo=UTC).timestamp()) * 10**9 + round(fraction_ms * 1e6),
                "phasors": [complex(float(real), float(imaginary)) for real, imaginary in pairs],
                "freq": list(
                    map(float, re.findall(r"(?i)actual frequency(?: value)?: ([\d.]+|-?nan)", frame))
                ),
                "rocof": list(
                    map(float, re.findall(r"Rate of change of frequency: (-?[\d.]+|-?nan)", frame))
                ),
                "stat": [
                    sum(
                        int(bits.replace(" ", "").replace(".", "0"), 2)
                        for bits in _STAT_FIELD.findall(station)
                    )
                    for station in stations
                ],
            }
        )
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def assert_agrees(frames, t_ns, phasors, freq, rocof, stat, volts=0.002):
    assert frames["phasors"].shape == phasors.shape
    np.testing.assert_allclose(frames["t_ns"] - t_ns, 0, atol=1000)
    np.testing.assert_allclose(phasors, frames["phasors"], rtol=1e-6, atol=volts)
    np.testing.assert_allclose(freq, frames["freq"], atol=1e-3)
    np.testing.assert_allclose(rocof, frames["rocof"], atol=1e-2)
    np.testing.assert_array_equal(stat, frames["stat"])

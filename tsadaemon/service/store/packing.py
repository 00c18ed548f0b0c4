"""Recordings and forecasts as the bytes of an .npz file."""

import io
import json

import numpy as np

from tsadaemon.assess.message import Forecast
from tsadaemon.frames.recording import Layout, Recording


def pack_recording(recording: Recording) -> bytes:
    file = io.BytesIO()
    np.savez(
        file,
        channels=np.bytes_(json.dumps(recording.layout.channels)),
        t_ns=recording.t_ns,
        phasors=recording.phasors,
        freq=recording.freq,
        rocof=recording.rocof,
        stat=recording.stat,
    )
    return file.getvalue()


def unpack_recording(packed: bytes) -> Recording:
    with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
        layout = Layout(tuple(map(tuple, json.loads(arrays["channels"].item()))))
        return Recording(
            layout, arrays["t_ns"], arrays["phasors"], arrays["freq"], arrays["rocof"], arrays["stat"]
        )


def pack_forecast(forecast: Forecast) -> bytes:
    file = io.BytesIO()
    np.savez(file, t_ns=forecast.t_ns, angles_deg=forecast.angles_deg.astype(np.float32))
    return file.getvalue()


def unpack_forecast(packed: bytes) -> Forecast:
    with np.load(io.BytesIO(packed), allow_pickle=False) as arrays:
        return Forecast(arrays["t_ns"], arrays["angles_deg"])

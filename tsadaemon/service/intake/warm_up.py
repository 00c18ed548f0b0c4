"""Warming up. A kernel that is first needed by a real frame would hold the event loop while it loads."""

import numpy as np

from tsadaemon.assess.bundle import Bundle
from tsadaemon.assess.monitor import warm_up
from tsadaemon.assess.pipeline import Pipeline
from tsadaemon.formats import msgpack
from tsadaemon.formats.decoder import Decoder
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.grid.pmu import with_errors
from tsadaemon.service.config import Config
from tsadaemon.service.model import as_trusted, open_bundle

_INSTANTS, _RATE_FPS = 12, 30


def warm_bundle(config: Config) -> Bundle | None:
    """Loaded and exercised, so that its first verdict is as quick as any other."""
    Decoder(config.channel_map, config.prefix)  # refuses a map that it cannot follow
    bundle = open_bundle(config)
    warm_up(bundle)
    _stream_through(bundle)
    return as_trusted(bundle, config) if bundle else None


def _stream_through(bundle: Bundle | None) -> None:
    """The stages before the monitor: decoding, alignment, and the checks of the data."""
    layout = bundle.placement.layout if bundle else Layout((("PMU", "V"),))
    recording = Recording.blank(layout, NS + np.arange(_INSTANTS) * NS // _RATE_FPS)
    flat = np.broadcast_to(bundle.placement.base if bundle else 1.0, recording.phasors.shape)
    recording.phasors[:] = with_errors(flat.astype(np.complex64), np.random.default_rng(0))
    pipeline = Pipeline(bundle)
    for row, frames in enumerate(msgpack.frames_of(recording)):
        pipeline.push(msgpack.decode(msgpack.encode(frames)), row / _RATE_FPS)
    pipeline.finish()
    pipeline.health(_INSTANTS / _RATE_FPS)

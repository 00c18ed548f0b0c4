"""One stream's frames in, mapped recordings out."""

from collections.abc import Sequence
from dataclasses import replace

from tsadaemon.errors import InputError
from tsadaemon.formats.c37118.configuration import Assembler, Configuration
from tsadaemon.formats.c37118.data import DataFrames
from tsadaemon.formats.meaning.mapping import Mapping, Reading, frequency_reading
from tsadaemon.formats.meaning.phases import NATIVE_NAME, SiteChannel, distinct_names
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import Recording

UNCONFIGURED = "C37.118 data came without a configuration frame (2 or 3) to say what it holds"


class Stream:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._assembler = reading, Assembler(reading.channel_map.encoding)
        self._data: DataFrames | None = None
        self._channels: list[SiteChannel] = []
        self._mapping: Mapping | None = None
        self._is_test = False

    @property
    def data_frame_bytes(self) -> int:
        return self._data.size if self._data else 0

    def configure(self, frame: bytes) -> None:
        configuration = self._assembler.add(frame)
        if configuration is None or (self._data and configuration == self._data.configuration):
            return
        self._data, self._mapping, self._channels = None, None, site_channels(configuration)
        if not self._channels:
            raise InputError(f"C37.118 stream {configuration.idcode} carries no phasors")
        self._is_test = configuration.is_test
        entries = map(self._current_reading.channel_map.entry, dict.fromkeys(c.pmu for c in self._channels))
        self._data = DataFrames(configuration, [frequency_reading(entry) for entry in entries])

    @property
    def _current_reading(self) -> Reading:
        """A replay has applied the map already."""
        return replace(self._reading, channel_map=ChannelMap()) if self._is_test else self._reading

    def decode(self, frames: Sequence[bytes]) -> Recording:
        """Intact data frames. The layout is one object for as long as the configuration stands."""
        if self._data is None:
            raise InputError(UNCONFIGURED)
        decoded = self._data.decode(frames)
        if self._mapping is None:
            self._mapping = Mapping(self._channels, decoded[1], self._current_reading)
        recording = self._mapping.apply(*decoded)
        recording.test = self._is_test
        return recording


def site_channels(configuration: Configuration) -> list[SiteChannel]:
    stations = [station for station in configuration.stations if station.phasors]
    channels = []
    for station, pmu in zip(stations, distinct_names([(s.name, s.idcode) for s in stations]), strict=True):
        # Zero sequence has the code 0, which is also what a device sends that does not fill the field in.
        stated = any(phasor.component != "0" for phasor in station.phasors)
        names = distinct_names([(phasor.name, place) for place, phasor in enumerate(station.phasors, 1)])
        for phasor, name in zip(station.phasors, names, strict=True):
            # Gateways are often left typing every phasor as a voltage.
            is_voltage = name == "V" if NATIVE_NAME.fullmatch(name) else phasor.is_voltage
            channels.append(SiteChannel(pmu, name, is_voltage, phase=phasor.component * stated))
    return channels

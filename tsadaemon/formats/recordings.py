"""Read any recording."""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import Layout, Recording


def read_recording(
    paths: Path | str | Iterable[Path | str], channel_map: ChannelMap | None = None, every_channel: bool = False
) -> Iterator[Recording]:
    for path in [paths] if isinstance(paths, Path | str) else paths:
        with Path(path).open(encoding="utf-8-sig") as file:
            names = next(csv.reader(file))
            at = {name: index for index, name in enumerate(names)}
            layout = Layout(tuple((n.split(".")[0], n.split(".")[1]) for n in names if n.endswith(".mag")))
            while rows := list(islice(csv.reader(file), 600)):
                stamps = np.array([row[at["time"]].rstrip("Z") for row in rows], "M8[ns]").astype(np.int64)
                values = np.array([[float(c) if c and "T" not in c else np.nan for c in row] for row in rows])
                chunk = Recording.blank(layout, stamps)
                mag, deg = ([at[f"{p}.{c}.{part}"] for p, c in layout.channels] for part in ("mag", "deg"))
                chunk.phasors[:] = values[:, mag] * np.exp(1j * np.radians(values[:, deg]))
                for index, pmu in enumerate(layout.pmus):
                    for part in ("freq", "rocof", "stat"):
                        if f"{pmu}.{part}" in at:
                            column = values[:, at[f"{pmu}.{part}"]]
                            getattr(chunk, part)[:, index] = np.nan_to_num(column) if part == "stat" else column
                yield chunk

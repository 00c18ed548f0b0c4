"""A DYR file's records."""

from collections.abc import Iterator
from pathlib import Path

from tsadaemon.grid.psse.records import Record, read_lines


def read_dyr(path: Path) -> Iterator[Record]:
    """Each runs from its bus number to a slash, over any number of lines."""
    where, fields = "", list[str]()
    for line in read_lines(path):
        if not fields:
            where = line.where
            if not any(line.fields) or line.fields[0].startswith(("#", "!")):
                continue
        fields += [field for field in line.fields if field]
        if line.ended:
            yield Record(where, tuple(fields)).named("IBUS MODEL ID")
            fields = []
    if fields:
        raise Record(where, ()).error("the record has no slash at its end: is the file cut short?")

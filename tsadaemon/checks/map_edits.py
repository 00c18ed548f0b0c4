"""Edit a channel map. A change names PMUs and channels as the present map delivers them."""

import cmath
import math
from collections.abc import Iterable

import tomli_w

from tsadaemon.checks.wiring import Fix
from tsadaemon.frames.channel_map import ChannelEntry, ChannelMap, PmuEntry, folded


def with_pmu_names(channel_map: ChannelMap, names: dict[str, str]) -> ChannelMap:
    pmus = dict(channel_map.pmus)
    for name, new_name in names.items():
        site = _site_of(channel_map, name)
        pmus[site] = pmus.get(site, PmuEntry()).model_copy(update={"name": new_name})
    return channel_map.model_copy(update={"pmus": pmus})


def with_fixes(channel_map: ChannelMap, fixes: Iterable[Fix]) -> ChannelMap:
    origins = [(fix, *_origin(channel_map, fix.pmu, fix.source)) for fix in fixes]
    channels = {site: dict(entry.channels) for site, entry in channel_map.pmus.items()}
    for fix, site, key, _ in origins:
        displaced_site, displaced_key, _ = _origin(channel_map, fix.pmu, fix.channel)
        channels.setdefault(site, {}).pop(key, None)
        channels.get(displaced_site, {}).pop(displaced_key, None)
    for fix, site, key, entry in origins:
        new_key = f"{fix.pmu}.{fix.channel}" if "." in key else fix.channel
        channels[site][new_key] = _times(entry, key.rpartition(".")[2], fix)
    pmus = {
        site: channel_map.pmus.get(site, PmuEntry()).model_copy(update={"channels": listed})
        for site, listed in channels.items()
    }
    return channel_map.model_copy(update={"pmus": pmus})


def as_toml(channel_map: ChannelMap) -> str:
    table = channel_map.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    for entry in table.get("pmus", {}).values():
        for key, channel in entry.get("channels", {}).items():
            if len(channel.get("from", ())) == 1:
                channel["from"] = channel["from"][0]
            if list(channel) == ["from"]:
                entry["channels"][key] = channel["from"]
    return tomli_w.dumps({"channel_map": table})


def _site_of(channel_map: ChannelMap, pmu: str) -> str:
    sites = (site for site, entry in channel_map.pmus.items() if folded(entry.name or site) == folded(pmu))
    return next(sites, pmu)


def _origin(channel_map: ChannelMap, pmu: str, channel: str) -> tuple[str, str, ChannelEntry]:
    """The site PMU, the key and the entry that give a channel. One that passes through has a blank entry."""
    for site, entry in channel_map.pmus.items():
        for key, listed in entry.channels.items():
            if folded(key if "." in key else f"{entry.name or site}.{key}") == folded(f"{pmu}.{channel}"):
                return site, key, listed
    return _site_of(channel_map, pmu), channel, ChannelEntry.model_validate({})


def _times(entry: ChannelEntry, own_name: str, fix: Fix) -> ChannelEntry:
    factor = fix.factor * entry.factor
    shift_deg = round(math.degrees(cmath.phase(factor)), 3)
    is_reversed = abs(shift_deg) == 180
    sources = entry.sources or (own_name,)
    changes = {
        "sources": () if sources == (fix.channel,) else sources,
        "scale": float(f"{abs(factor):.6g}"),
        "shift_deg": 0.0 if is_reversed else shift_deg,
        "reversed": is_reversed,
    }
    return entry.model_copy(update=changes)

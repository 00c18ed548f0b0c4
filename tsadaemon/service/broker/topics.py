"""The MQTT topics under one prefix."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Topics:
    prefix: str
    run: str | None = None  # a test run's topics, in place of the live ones

    @property
    def root(self) -> str:
        return self.prefix if self.run is None else f"{self.prefix}/test/{self.run}"

    @property
    def frames(self) -> str:
        """Frames are published below this."""
        return f"{self.root}/frames"

    @property
    def events(self) -> str:
        return f"{self.root}/events"

    @property
    def alarms(self) -> str:
        return f"{self.root}/alarms"

    @property
    def mark(self) -> str:
        """A replay asks here whether the daemon has caught up, and ends its run."""
        return f"{self.root}/mark"

    @property
    def marked(self) -> str:
        return f"{self.root}/marked"

    @property
    def not_live_frames(self) -> tuple[str, ...]:
        """The beginnings of the daemon's topics that carry no live frames."""
        own = self.events, self.alarms, self.status(None), self.margins(None), self.probe(None)
        return f"{self.prefix}/test/", *own

    def status(self, instance: str | None) -> str:
        return f"{self.prefix}/status" + (f"/{instance}" if instance else "")

    def margins(self, instance: str | None) -> str:
        return f"{self.prefix}/margins" + (f"/{instance}" if instance else "")

    def probe(self, instance: str | None) -> str:
        return f"{self.prefix}/probe" + (f"/{instance}" if instance else "")

    @property
    def acknowledgements(self) -> str:
        """Between redundant daemons. Below the probes, where access rules let only daemons write."""
        return f"{self.probe(None)}/pair/acknowledgements"

"""Active transfer: a TCN-GRU, fine-tuned for a changed grid on the faults that a VAAL picks to label."""

from tsadaemon.studies.active_transfer.study import run

__all__ = ["run"]

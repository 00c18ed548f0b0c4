"""Each network maps [event, instant, channel] to [event, output]; output 0 is instability's logit."""

from tsadaemon.learn.networks.fl_cnn import FlCnn, focal_loss
from tsadaemon.learn.networks.tcn_gru import TcnGru

__all__ = ["FlCnn", "TcnGru", "focal_loss"]

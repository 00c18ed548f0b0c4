"""The FL-CNN and the TCN-GRU, served by onnxruntime, and their calibrated probabilities."""

import numpy as np
import onnxruntime

from tsadaemon.arrays import Floats, Phasors
from tsadaemon.assess.features import Channel, Features
from tsadaemon.assess.message import Scores
from tsadaemon.assess.normalisation import Normalisation

INPUT = "windows"


class Ensemble:
    """`networks` is one ONNX graph that gives each network's logit and margin.

    `calibration` maps those four outputs and a constant to the log odds of the two networks and of both.
    """

    def __init__(
        self, features: Features, normalisation: Normalisation, networks: bytes, calibration: Floats
    ) -> None:
        self.features, self.normalisation, self.calibration = features, normalisation, calibration
        options = onnxruntime.SessionOptions()
        # One window is too little work to share out, and with no pool no idle thread spins.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(networks, options, ["CPUExecutionProvider"])
        self.input_shape = tuple(self._session.get_inputs()[0].shape[1:])

    def score(self, t_s: Floats, phasors_pu: Phasors) -> Scores:
        """From [row] seconds after clearing and [row, column] phasors, NaN where missing or set aside.

        Rows outside the window are passed over. No score is given where no voltage came twice.
        """
        p = self.score_many(t_s[None], phasors_pu[None])[0]
        return Scores() if np.isnan(p[2]) else Scores(*p.tolist())

    def score_many(self, t_s: Floats, phasors_pu: Phasors) -> Floats:
        """`score` for a batch: [event, 3] for the FL-CNN, the TCN-GRU and the ensemble, or NaN."""
        return self.probabilities(self.features(t_s, phasors_pu))

    def probabilities(self, features: Floats) -> Floats:
        return probability_of(self.log_odds(features))

    def log_odds(self, features: Floats) -> Floats:
        odds: Floats = (
            self.outputs(self.normalisation(features)) @ self.calibration[:-1] + self.calibration[-1]
        )
        odds[self.features.blind(features)] = np.nan
        return odds

    def input_channels(self, features: Floats) -> list[Channel]:
        """What the networks' inputs stand for in one event, from its [instant, channel] features."""
        critical = self.normalisation.critical
        channels = critical.channels(features) if critical else self.features.channels
        return [channels[channel] for channel in self.normalisation.kept]

    def outputs(self, inputs: Floats) -> Floats:
        """[event, 4]: the FL-CNN's logit and margin, then the TCN-GRU's."""
        outputs: Floats = self._session.run(None, {INPUT: inputs})[0]
        return outputs


def probability_of(log_odds: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * log_odds))

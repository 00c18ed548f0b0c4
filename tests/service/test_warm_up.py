import subprocess
import sys

import numpy as np

from tests.service import streams
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.degrade import Degradation, degrade
from tsadaemon.frames.recording import Layout

# In a process of its own, where no other test has loaded a kernel.
PROGRAM = """
import gc, sys
from numba.core.dispatcher import Dispatcher
from tsadaemon.assess.pipeline import Pipeline
from tsadaemon.formats import msgpack
from tsadaemon.formats.recordings import read_recording
from tsadaemon.frames.recording import Recording
from tsadaemon.service.config import Config
from tsadaemon.service.intake.warm_up import warm_bundle

def loaded():
    kernels = (one for one in gc.get_objects() if isinstance(one, Dispatcher))
    return {(one.__name__, signature) for one in kernels for signature in one.signatures}

recordings = [Recording.joined(list(read_recording(path))) for path in sys.argv[1:]]
bundle = warm_bundle(Config())
warm = loaded()
for recording in recordings:
    for pieces in msgpack.frames_of(recording), [recording]:
        pipeline = Pipeline(bundle)
        revisions = [revision for piece in pieces for revision in pipeline.push(piece, 0.0)]
        pipeline.health(0.0)
        assert revisions + pipeline.finish()
print(*loaded() - warm, sep="\\n")
"""


def test_the_daemon_loads_no_large_library_that_it_does_not_use():
    program = (
        "import sys; from tsadaemon.service import process; process.warm_bundle(process.Config());"
        "print(*{'plotly', 'pyarrow', 'torch'} & sys.modules.keys())"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr


def test_no_kind_of_event_needs_a_kernel_that_the_warm_up_left_out(tmp_path):
    troubled = Degradation(missing_pmus=6, packet_loss=0.1, late_pmus=4, off_clock_pmus=4, rate_divisor=2)
    unstable = streams.fault(record_s=3.0)
    at_machines = [name for name in unstable.layout.channels if int(name[0].removeprefix("BUS")) >= 30]
    recordings = [
        unstable,
        unstable[:72],
        unstable.in_layout(Layout(tuple(at_machines))),
        streams.fault(streams.STABLE_S, 6.2),
        degrade(unstable, troubled, np.random.default_rng(0)),
    ]
    paths = [tmp_path / f"{index}.csv" for index in range(len(recordings))]
    for path, recording in zip(paths, recordings, strict=True):
        write_csv(path, [recording])
    done = subprocess.run([sys.executable, "-c", PROGRAM, *paths], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr

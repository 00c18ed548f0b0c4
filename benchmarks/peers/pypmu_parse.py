"""Times pypmu's parser: a configuration and data frames in hexadecimal in, CPU seconds a frame out."""

import collections.abc
import sys
import time

from synchrophasor.frame import CommonFrame

collections.Sequence = collections.abc.Sequence  # where pypmu still looks for it
configuration, *frames = map(bytes.fromhex, sys.stdin.read().split())
described = CommonFrame.convert2frame(configuration)
start = time.process_time()
for frame in frames:
    CommonFrame.convert2frame(frame, described)
print((time.process_time() - start) / len(frames))

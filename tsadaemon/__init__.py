"""A transient-stability monitor for PMU streams."""

import os

# onnxruntime's wheels report usage to their makers unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

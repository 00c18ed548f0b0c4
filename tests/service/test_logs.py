import subprocess
import sys
import time

from structlog.testing import capture_logs

from tsadaemon.service.logs import Throttle


def test_a_flood_is_cut_to_a_few_lines_and_counted(monkeypatch):
    throttle = Throttle("bad", burst=3, period_s=60)
    with capture_logs() as lines:
        for second in range(130):
            monkeypatch.setattr(time, "monotonic", lambda second=second: 1000.0 + second)
            throttle.warn(at=second, cause="x" * 10_000)
    said = [(line["at"], line.get("not_logged")) for line in lines]
    assert said == [(0, None), (1, None), (2, None), (60, 57), (120, 59)]
    assert len(lines[0]["cause"]) == 300


def test_a_log_that_nobody_reads_holds_nothing_up_and_no_name_forges_a_line():
    program = (
        "import structlog\n"
        "from tsadaemon.service import config, logs\n"
        "logs.configure(config.LogSettings())\n"
        "for _ in range(2000): structlog.get_logger().info('heard', pmu='a\\nb' + 500 * 'c')\n"
        "print('done', flush=True)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(["timeout", "60", sys.executable, "-c", program], **pipes) as process:
        assert process.stdout.readline() == "done\n"
        lines = process.stderr.readlines()
    assert 0 < len(lines) < 2000 and all("heard" in line for line in lines)

import os
import signal
import subprocess
import sys

import pytest

pty = pytest.importorskip("pty")

# A command that waits, and then saves as a run does: with a progress bar to close first.
PROGRAM = """
import os, signal, sys, time
from spacefill_cli.main import commands, main

@commands.command()
def wait():
    try:
        print("ready", flush=True)
        time.sleep(float(os.environ["SECONDS"]))
    except KeyboardInterrupt:
        os.kill(os.getpid(), signal.SIGHUP)
        print("closing", file=sys.stderr, flush=True)
        open("checkpoint", "w").close()
        raise

main()
"""


@pytest.mark.parametrize(("nohup", "code"), [(False, 130), (True, 0)])
def test_a_closed_terminal_saves_the_run_unless_under_nohup(tmp_path, nohup, code):
    terminal, line = pty.openpty()
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN if nohup else signal.SIG_DFL)
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM, "wait"], stdout=subprocess.PIPE, stderr=line,
        cwd=tmp_path, env=os.environ | {"SECONDS": "0.5" if nohup else "600"},
    ) as process:  # fmt: skip
        signal.signal(signal.SIGHUP, before)
        os.close(line)
        process.stdout.readline()
        os.close(terminal)
        process.send_signal(signal.SIGHUP)
    assert (process.returncode, (tmp_path / "checkpoint").exists()) == (code, not nohup)

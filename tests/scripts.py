"""Python scripts, each in a process of its own."""

import os
import subprocess
import sys


def start(script, folder=None, **environment):
    """A variable given as None is unset."""
    environment = {k: v for k, v in (os.environ | environment).items() if v is not None}
    return subprocess.Popen(
        [sys.executable, "-W", "always::ResourceWarning", "-c", script], cwd=folder,
        env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
    )  # fmt: skip


def finish(process, errors=""):
    """What a script printed. It must end well, with just `errors` on stderr."""
    try:
        output, said = process.communicate(timeout=300)
    finally:
        process.kill()
    assert (process.returncode, said.strip()) == (0, errors), said
    return output.strip()


def python(*arguments, **environment):
    return finish(start(*arguments, **environment))

"""Running a benchmark's function with the earlier release that --baseline names."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from options import OPTIONS, Unavailable


def in_baseline(function, *arguments):
    """Its result, from another process. Arguments and result must hold no spacefill objects."""
    if OPTIONS.baseline is None:
        raise Unavailable("it needs --baseline")
    environment = os.environ | {"PYTHONPATH": str(OPTIONS.baseline.resolve())}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "call.pickle")
        path.write_bytes(pickle.dumps((vars(OPTIONS), function, arguments)))
        subprocess.run([sys.executable, __file__, path], env=environment, check=True)
        return pickle.loads(path.read_bytes())


def main(path):
    import spacefill

    options, function, arguments = pickle.loads(path.read_bytes())
    vars(OPTIONS).update(options)
    if not Path(spacefill.__file__).is_relative_to(OPTIONS.baseline.resolve()):
        raise SystemExit(f"{OPTIONS.baseline} holds no spacefill")
    path.write_bytes(pickle.dumps(function(*arguments)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

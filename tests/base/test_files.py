import errno
import os
import subprocess
import sys

import pytest

from spacefill.base.files import atomic_write

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes and limits")


@pytest.fixture
def path(tmp_path):
    before = os.umask(0o022)
    yield tmp_path / "run.npz"
    os.umask(before)


def write(path, private=False):
    with atomic_write(path, True, private) as file:
        file.write(b"new")
        while_open = os.fstat(file.fileno()).st_mode & 0o777
    return while_open, path.stat().st_mode & 0o777


@pytest.mark.parametrize("mode", [None, 0o600, 0o640, 0o666])
def test_modes_are_kept_around_private_checkpoints(path, mode):
    if mode:
        path.touch()
        path.chmod(mode)
    assert write(path) == ((0o600, mode) if mode else (0o644, 0o644))
    assert write(path, private=True) == write(path, private=True) == (0o600, 0o600)
    assert write(path)[1] == (mode or 0o644)
    path.chmod(0o600)
    assert write(path)[1] == 0o600


def test_a_killed_writers_file_is_cleared_and_a_live_ones_is_not(path):
    code = (
        "import sys; from spacefill.base.files import atomic_write\n"
        "with atomic_write(sys.argv[1], True): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as writer:
        writer.stdout.readline()
        write(path)
        assert len(os.listdir(path.parent)) == 2
        writer.kill()
    write(path)
    assert os.listdir(path.parent) == [path.name]


def test_a_failed_write_names_the_file_and_keeps_the_old_one(path):
    path.write_text("old")
    with (
        pytest.raises(OSError, match=r"cannot write .*run\.npz: No space") as caught,
        atomic_write(path, True),
    ):
        raise OSError(errno.ENOSPC, "No space left")
    assert caught.value.errno == errno.ENOSPC
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_the_memory_guard_counts_address_space_in_use():
    code = (
        "import psutil, resource; from spacefill.base.checks import fits_in_memory\n"
        "limit = psutil.Process().memory_info().vms + 2**26\n"
        "resource.setrlimit(resource.RLIMIT_AS, (limit, limit))\n"
        "fits_in_memory('a small job', 2**25); fits_in_memory('a large job', 2**26 + 2**24)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "TooLarge: a large job needs" in done.stderr

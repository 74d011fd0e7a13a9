"""What a log gets while a command works."""

import logging
import threading

import click
import pytest
from click.testing import CliRunner
from spacefill_cli import progress


def logged(work):
    @click.command()
    def command():
        progress.announce_compiling()
        work()

    return CliRunner().invoke(command, catch_exceptions=False).stderr.splitlines()


@pytest.fixture(autouse=True)
def with_the_logger_restored(monkeypatch):
    for name in ("handlers", "propagate"):
        log = logging.getLogger("spacefill.compile")
        monkeypatch.setattr(log, name, getattr(log, name))


def test_silent_work_gets_lines_until_it_ends(monkeypatch):
    said, threads = threading.Semaphore(0), threading.active_count()
    say = progress._Log.say
    monkeypatch.setattr(progress, "LOG_SECONDS", 0.01)
    monkeypatch.setattr(progress._Log, "say", lambda text: (say(text), said.release()))
    lines = logged(lambda: [said.acquire(timeout=300) for _ in range(2)])
    assert len(lines) >= 2 and all(line.startswith("working") for line in lines)
    assert threading.active_count() <= threads


@pytest.mark.parametrize(
    ("level", "shown"), [(logging.INFO, "later runs start at once"), (logging.WARNING, "nowhere")]
)
def test_compiling_is_announced_once(level, shown, monkeypatch):
    monkeypatch.setattr(progress, "LOG_SECONDS", 600)
    log = logging.getLogger("spacefill.compile")
    (line,) = logged(lambda: [log.log(level, "nowhere to write") for _ in range(3)])
    assert shown in line


@pytest.mark.parametrize(("delay", "shown"), [(0, ["run 1/3", "run 3/3"]), (600, [])])
def test_a_quick_job_logs_its_ends_unless_delayed(delay, shown, monkeypatch):
    monkeypatch.setattr(progress, "LOG_SECONDS", 600)
    display = progress.Display(delay)
    assert logged(lambda: [display.show(done, 3, "run") for done in (1, 2, 3)]) == shown

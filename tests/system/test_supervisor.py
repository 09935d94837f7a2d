"""Parts of `up`: held children, the load progress and the rewriting of the append-only file."""

import subprocess
from types import SimpleNamespace

import pytest

from cordonsite.supervisor import engine_monitor, load_progress
from cordonsite.supervisor.process import SupervisedProcess
from memory.storage import connection
from tests.support.instance import wait_until


def test_a_held_child_runs_only_after_its_release(tmp_path):
    child = SupervisedProcess("child", ["cat"], tmp_path / "child.log", is_held=True)
    with pytest.raises(subprocess.TimeoutExpired):
        child.process.wait(0.1)
    child.release()
    assert child.process.wait(60) == 0


def test_load_progress_is_reported_with_the_last_known_figures(server_url, monkeypatch):
    def get_info(*_):
        if messages:
            raise load_progress.RedisError
        return {"loading": 1, "loading_loaded_perc": 41.7, "loading_total_bytes": 215_576_499}

    messages = []
    monkeypatch.setattr(load_progress, "REPORT_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(load_progress.Redis, "info", get_info)
    with load_progress.report_load_progress(messages.append):
        wait_until(lambda: len(messages) >= 2)
    assert all("42% of 216 MB" in message for message in messages)


@pytest.mark.parametrize(
    ("tail_sizes_mb", "expected_count"),
    [([30, 30], 1), ([30, 31, 32], 0), ([10, 10], 0)],
    ids=["long and quiet", "growing", "short"],
)
def test_the_append_only_file_is_rewritten_once_a_long_tail_stops_growing(
    server_url, monkeypatch, tail_sizes_mb, expected_count
):
    original_execute, sizes, rewrites = connection.execute_command, iter(tail_sizes_mb), []

    def execute_command(*arguments):
        if arguments == ("BGREWRITEAOF",):
            return rewrites.append(arguments)
        reply = original_execute(*arguments)
        if arguments == ("INFO", "persistence"):
            reply |= {"aof_base_size": 10**8, "aof_current_size": 10**8 + next(sizes) * 10**6}
            reply |= {"aof_rewrite_in_progress": 0, "aof_last_bgrewrite_status": "ok"}
        return reply

    monkeypatch.setattr(connection, "execute_command", execute_command)
    monkeypatch.setattr(engine_monitor, "CHECK_INTERVAL_SECONDS", 0)
    monitor = engine_monitor.EngineMonitor(SimpleNamespace(is_running=True))
    for _ in tail_sizes_mb:
        monitor.poll()
    assert len(rewrites) == expected_count

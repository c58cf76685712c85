"""How long a Colab kernel is kept busy."""

import time
import zipfile

import pytest

import control


@pytest.mark.parametrize(("leaves", "waits"), [("result.zip", True), ("nothing", False)])
def test_the_kernel_waits_for_the_job_and_then_for_its_result_to_be_fetched(
    tmp_path, monkeypatch, leaves, waits
):
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as bundle:
        bundle.writestr("__main__.py", f"open('outbox/{leaves}', 'w')")
    held, sleep = {}, time.sleep

    def noting_the_marker(seconds):
        held[seconds] = (tmp_path / "outbox/held").exists()
        sleep(0.01)

    monkeypatch.setattr(time, "sleep", noting_the_marker)
    control.start_and_hold(str(tmp_path), 3600)
    assert [path.name for path in (tmp_path / "outbox").iterdir()] == [leaves]
    assert all(held.values()) and (3600 in held) == waits

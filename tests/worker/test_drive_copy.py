"""A Colab project on one machine after another, with a folder for Drive."""

import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "kernels/colab"))
from drive_copy import DriveCopy, noting_starter_files


def write(path, text="{}", time=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if time:
        os.utime(path, (time, time))


@pytest.fixture
def drive(tmp_path):
    return tmp_path / "drive"


@pytest.fixture
def machines(tmp_path):
    projects = [tmp_path / name for name in ("first", "second", "third")]
    for project in projects:
        with noting_starter_files(project):
            for name in ("config.yaml", "data/traces.jsonl", "deno.json"):
                write(project / name, f"starter of the {project.name}")
    return projects


def test_own_files_come_back_at_whichever_set_up_mounts_drive(machines, drive):
    first, second, _ = machines
    write(first / "config.yaml", "mine")
    write(first / "unzipped.csv", "mine", time=1e9)
    DriveCopy(first, drive).close()
    with noting_starter_files(second):  # the cell is run again
        pass
    DriveCopy(second, drive).close()
    assert sorted(os.listdir(drive)) == ["config.yaml", "unzipped.csv"]
    for name in os.listdir(drive):
        assert (second / name).read_text() == (drive / name).read_text() == "mine"


def test_a_file_that_was_changed_on_both_sides_loses_neither(machines, drive, capsys):
    for project in machines[:2]:
        write(project / "config.yaml", project.name)
        DriveCopy(project, drive).close()
    [spare] = drive.glob("config.yaml.*.bak")
    assert [spare.read_text(), (drive / "config.yaml").read_text()] == ["first", "second"]
    assert spare.name in capsys.readouterr().out


@pytest.mark.parametrize("changes", [1, 2])
def test_a_finished_job_keeps_its_later_files_and_its_time(machines, drive, changes):
    job, made_at = "outputs/jobs/0123456789ab", 1_700_000_000
    for name in ("job.json", "adapter/weights"):
        write(machines[0] / job / name)
    os.utime(machines[0] / job / "adapter", (made_at, made_at))
    DriveCopy(machines[0], drive).close()
    for change in range(changes):
        for backup in drive.rglob("*.zip"):
            os.utime(backup, (backup.stat().st_mtime - 5,) * 2)
        copy = DriveCopy(machines[1], drive)
        write(machines[1] / job / "threshold.json", str(change))
        copy.close()
    written = {backup: backup.stat().st_mtime_ns for backup in drive.rglob("*.zip")}
    DriveCopy(machines[2], drive).close()
    assert (machines[2] / job / "threshold.json").read_text() == str(change)
    assert (machines[2] / job / "adapter").stat().st_mtime == made_at
    assert written == {backup: backup.stat().st_mtime_ns for backup in drive.rglob("*.zip")}

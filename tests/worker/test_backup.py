"""A bundle's copies of its checkpoints, on a disk that fails and whose deleted files take space."""

import json
import shutil
import zipfile

import pytest

from backup import Backup, progress_of
from outbox import Outbox


def machine(folder, drive):
    job = folder / "job"
    job.mkdir(parents=True)
    (job / "events.jsonl").touch()
    backup = Backup(drive, "id")
    backup.restore(job)
    return Outbox(folder / "outbox", job, "id", True, backup)


def save(outbox, step):
    checkpoint = outbox.job / f"checkpoints/step-{step:07d}"
    checkpoint.mkdir(parents=True)
    for name in ("adapter.safetensors", "optimizer.safetensors", "state.json"):
        (checkpoint / name).write_text(json.dumps({"step": step}))
    outbox.publish_checkpoint()


def test_two_files_are_written_over_and_none_is_deleted(tmp_path):
    outbox = machine(tmp_path / "first", tmp_path / "drive")
    for step in range(1, 8):
        save(outbox, step)
        if step == 2:  # a link goes on naming a file that is deleted, as Drive's bin does
            for file in outbox.backup.files:
                (tmp_path / file.name).hardlink_to(file)
    assert [file.stat().st_nlink for file in (tmp_path / "drive").iterdir()] == [2, 2]
    assert progress_of(machine(tmp_path / "second", tmp_path / "drive").job) == 7


def test_a_copy_that_was_cut_short_is_passed_over_and_is_the_next_to_be_written(tmp_path):
    outbox = machine(tmp_path / "first", tmp_path / "drive")
    for step in (1, 2):
        save(outbox, step)
    whole, newest = outbox.backup.files
    newest.write_bytes(newest.read_bytes()[:200])
    kept = whole.read_bytes()

    outbox = machine(tmp_path / "second", tmp_path / "drive")
    assert progress_of(outbox.job) == 1
    save(outbox, 2)
    assert whole.read_bytes() == kept and zipfile.is_zipfile(newest)


def test_a_copy_that_can_not_be_read_is_not_written_over(tmp_path):
    Backup(tmp_path, "id").files[0].mkdir()
    with pytest.raises(SystemExit, match="can't be read.*Mount"):
        machine(tmp_path / "first", tmp_path)


@pytest.mark.parametrize("lost", ["drive", "first/outbox"])
def test_a_failed_copy_is_noted_and_the_next_is_tried(tmp_path, capsys, lost):
    outbox = machine(tmp_path / "first", tmp_path / "drive")
    save(outbox, 1)
    shutil.rmtree(tmp_path / lost)
    (tmp_path / lost).touch()
    save(outbox, 2)
    assert "Checkpoint 2 could not be copied" in capsys.readouterr().out

    (tmp_path / lost).unlink()
    (tmp_path / lost).mkdir()
    save(outbox, 3)
    assert progress_of(machine(tmp_path / "second", tmp_path / "drive").job) == 3

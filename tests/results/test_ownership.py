"""The ledger, and the swap from old files to new."""

import errno
import itertools
import json
import os
from pathlib import Path

import pytest

from neurosru import InputError
from neurosru.files import file_hash
from neurosru.results.ledger import LEDGER
from neurosru.results.ownership import WORK, claim, finish_interrupted

OLD = {"results.tsv": b"old", "models/01-A/pooled.npz": b"old A", "models/02-B/pooled.npz": b"old B"}
NEW = {"results.tsv": b"new", "models/01-A/pooled.npz": b"new A", "maps/01-A/nodes.nii.gz": b"map"}


def write(folder, files, patterns=()):
    with claim(folder, {"results": patterns}) as update:
        update.stage("results", files.items())
        update.commit()


def held(folder):
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if not name.startswith((WORK, LEDGER))}


def put(path, content=b"mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def test_a_rerun_leaves_the_new_files_and_the_users_and_nothing_else(tmp_path):
    write(tmp_path, OLD)
    put(tmp_path / "models/01-A/notes.txt")
    write(tmp_path, NEW)
    assert held(tmp_path) == NEW | {"models/01-A/notes.txt": b"mine"}
    assert not (tmp_path / "models" / "02-B").exists()


def test_a_changed_file_is_never_replaced_or_deleted(tmp_path, caplog):
    write(tmp_path, OLD)
    put(tmp_path / "models/02-B/pooled.npz")
    write(tmp_path, NEW)
    assert held(tmp_path) == NEW | {"models/02-B/pooled.npz": b"mine"} and "it is kept" in caplog.text
    put(tmp_path / "results.tsv")
    before = held(tmp_path)
    with pytest.raises(
        InputError, match=r"results.tsv changed after.*\n.*models/02-B/pooled.npz, which neuro"
    ):
        write(tmp_path, OLD)
    assert held(tmp_path) == before


def test_a_file_that_appears_during_the_run_is_kept(tmp_path):
    with pytest.raises(InputError, match=r"results\.tsv"), claim(tmp_path, {"results": ["*.tsv"]}) as update:
        update.stage("results", NEW.items())
        put(tmp_path / "results.tsv")
        update.commit()
    assert held(tmp_path) == {"results.tsv": b"mine"}


@pytest.mark.parametrize("name", ["results.tsv", "maps"])
@pytest.mark.parametrize("kind", ["file", "link", "broken link"])
def test_whatever_is_in_the_way_is_refused_before_anything_is_written(tmp_path, name, kind):
    out = tmp_path / "out"
    out.mkdir()
    if kind == "file":
        put(out / name)
    else:
        (out / name).symlink_to(tmp_path if kind == "link" else tmp_path / "nowhere")
    with pytest.raises(InputError, match=f"already holds {name},"):
        write(out, NEW, ["results.tsv", "maps/*/nodes.nii.gz"])
    assert [path.name for path in out.iterdir()] == [name]


def test_a_ledger_cannot_reach_outside_its_folder(tmp_path):
    out, mine = tmp_path / "out", tmp_path / "mine" / "data.csv"
    put(mine)
    names = ["../mine/data.csv", str(mine), "linked/data.csv"]
    put(out / LEDGER, json.dumps({"results": dict.fromkeys(names, file_hash(mine))}).encode())
    (out / "linked").symlink_to(mine.parent)
    write(out, NEW)
    assert mine.read_bytes() == b"mine"


def test_a_full_disk_leaves_the_old_files_whole(tmp_path, monkeypatch):
    write(tmp_path, OLD)
    for room in range(len(NEW) + 1):
        calls = itertools.count()

        def fsync(descriptor, calls=calls, room=room):
            if next(calls) == room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match="No space"):
            write(tmp_path, NEW)
        assert held(tmp_path) == OLD and not (tmp_path / WORK / "staged").exists()


@pytest.mark.parametrize("steps", range(6))
def test_a_kill_at_any_step_of_the_swap_leaves_all_old_or_all_new(tmp_path, monkeypatch, steps):
    write(tmp_path, OLD)
    calls = itertools.count()

    def mortal(operation):
        def step(*arguments):
            if next(calls) == steps:
                raise SystemExit
            return operation(*arguments)

        return step

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        for name in ("rename", "replace", "unlink"):
            patch.setattr(Path, name, mortal(getattr(Path, name)))
        write(tmp_path, NEW)
    finish_interrupted(tmp_path)
    assert held(tmp_path) == (NEW if steps else OLD)
    write(tmp_path, OLD)
    assert held(tmp_path) == OLD

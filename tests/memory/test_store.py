"""Keeping a store whole, and using it."""

import contextlib
import gc
import json
import shutil
import sqlite3
import subprocess
import sys
import weakref
from contextlib import closing
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from helpers import Surveyor, flat, piece, read_lines, untimed, wall
from PIL import Image

import dejanav
from dejanav import InputError, Store
from dejanav.core.grid.map_files import read_map
from dejanav.experiments.execution.rollout import Player
from dejanav.memory.place_recognition import index
from dejanav.memory.place_recognition.index import PlaceIndex
from dejanav.memory.scene_graph.abstraction import abstract
from dejanav.memory.storage import schema
from dejanav.plugins.memory.abstract_model import AbstractModelMemory

SAMPLES = Path(__file__).parents[1] / "data"
HUGE_NODE = {"edit": "delete", "node": f"object/{10**30}", "anchor": {"x": 0, "y": 0}}
SPOIL_OBJECTS = "UPDATE parts SET data = zeroblob(length(data)) WHERE name LIKE 'object/%'"


@pytest.fixture(scope="module")
def models():
    houses = [
        flat(piece("oven", 0.4, 1), piece("sofa", 7, 2), walls=[wall((4, 0), (4, 5), (1, 2))]),
        flat(piece("secret_safe", 1, 4, size=(0.6, 0.6, 0.7)), piece("sofa", 3, 1), size=(7, 6)),
    ]
    return [abstract(Surveyor().look_around(house, (2, 2.6), (5.5, 3))) for house in houses]


@pytest.fixture
def store(tmp_path, models):
    with Store(tmp_path / "store", writable=True) as opened:
        for model in models:
            opened.save(model, episodes=1)
    return tmp_path / "store"


@pytest.fixture(scope="module")
def episodes():
    return dejanav.draw_episodes(["generated:2:3"], 6)


def sql(store, statement):
    with closing(sqlite3.connect(store / "memory.sqlite")) as database, database:
        return database.execute(statement).fetchall()


def overwrite(store, start, data):
    with (store / "memory.sqlite").open("r+b") as file:
        file.seek(start)
        file.write(data)


@pytest.mark.parametrize("version", range(1, schema.FORMAT_VERSION + 1))
def test_a_stored_sample_of_each_format_opens_whole_and_is_recognized(tmp_path, version):
    store = shutil.copytree(SAMPLES / "store-1", tmp_path / "store")
    shutil.copy(SAMPLES / f"store-{version}/memory.sqlite", store)
    with Store(store, writable=True) as opened:
        opened.verify()
        dejanav.export_models(opened, tmp_path / "now.json")
    then = json.loads((store / "expected.json").read_text())
    (now,) = json.loads((tmp_path / "now.json").read_text())["models"]
    for kept in ("objects", "history", "snapshots"):  # The rest is derived.
        assert len(now[kept]) == then[kept]
    assert now["episodes"] == 2
    result = dejanav.run("default", store / "episode.jsonl", out=tmp_path / "out", store=store)
    assert (result.episodes[0]["model"], result.summary["success"]) == (1, 1)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda store: sql(store, "PRAGMA user_version = 99"), "has store format 99"),
        (lambda store: sql(store, "UPDATE store SET encoder = 'dino'"), "from the encoder dino"),
        (lambda store: (store / "memory.sqlite").write_bytes(b""), "damaged"),
        (lambda store: overwrite(store, 0, b"junk" * 30), "damaged"),
        (lambda store: overwrite(store, 4096 * 5, b"\xff" * 4096 * 6), "damaged"),
        (
            lambda store: (p := store / "memory.sqlite").write_bytes(p.read_bytes()[:30000]),
            "damaged",
        ),
        (lambda store: sql(store, SPOIL_OBJECTS), "checksum"),
        (lambda store: sql(store, "DELETE FROM parts WHERE name = 'history'"), "missing"),
        (lambda store: sql(store, "DELETE FROM models WHERE id = 2"), "checksum"),
    ],
    ids=["newer", "encoder", "empty", "header", "pages", "truncated", "content", "part", "row"],
)
def test_a_bad_store_is_refused_by_name_and_left_untouched(cli, store, episodes, spoil, message):
    spoil(store)
    before = (store / "memory.sqlite").read_bytes()
    dejanav.write_episodes(episodes[:1], "e.jsonl")
    run = ["run", "default", "--episodes=e.jsonl", "--out=out", "--memory"]
    for arguments in (
        ["memory", "verify", store],
        ["memory", "backup", store, "copy"],
        [*run, store],
    ):
        output = cli(*arguments, status=2)
        assert message in output
        assert "memory.sqlite" in output
    assert (store / "memory.sqlite").read_bytes() == before
    assert not Store.exists(Path("copy"))


def test_a_folder_of_other_files_does_not_become_a_store(cli, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="not empty"):
        Store(tmp_path, writable=True)
    assert "not a store" in cli("memory", "forget", "typo", "1", status=2)
    assert not (tmp_path / "typo").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_kills_lose_no_finished_episode(tmp_path):
    script = "import kills, pathlib, sys; print(*kills.kill_often(pathlib.Path(sys.argv[1]), 8))"
    benchmarks = Path(__file__).parents[2] / "benchmarks"
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=benchmarks)
    assert int(output.split()[0]) >= 4 + 8


def test_a_full_disk_loses_nothing_and_leaves_nothing_half_merged(
    store, episodes, tmp_path, monkeypatch
):
    opening = AbstractModelMemory.open

    def cramped(self, *arguments, **keywords):
        opening(self, *arguments, **keywords)
        with self._index.store.transaction() as database:
            database.exec_driver_sql("PRAGMA max_page_count = 1")

    before = (store / "memory.sqlite").read_bytes()
    monkeypatch.setattr(AbstractModelMemory, "open", cramped)
    with pytest.raises(dejanav.InputError, match="disk is full"):
        dejanav.run("default", episodes[:1], out=tmp_path / "out", store=store)
    assert (store / "memory.sqlite").read_bytes() == before


def test_two_writers_and_a_backup_share_one_store(episodes, tmp_path):
    def start(name, part):
        dejanav.write_episodes(part, tmp_path / f"{name}.jsonl")
        arguments = [
            f"--episodes={name}.jsonl",
            f"--out={name}",
            "--memory=store",
            "--set=max_steps=40",
        ]
        return subprocess.Popen(
            [sys.executable, "-m", "dejanav", "run", "default", *arguments], cwd=tmp_path
        )

    writers, backups = [start("a", episodes[:3]), start("b", episodes[3:])], []
    while any(writer.poll() is None for writer in writers):
        if Store.exists(tmp_path / "store") and len(backups) < 40:
            with Store(tmp_path / "store") as reader:
                reader.backup(copy := tmp_path / f"backup-{len(backups)}")
            backups.append(copy)
        with contextlib.suppress(subprocess.TimeoutExpired):
            next((w for w in writers if w.poll() is None), writers[0]).wait(0.3)
    assert [writer.returncode for writer in writers] == [0, 0]
    assert not any(
        r["error"] for name in "ab" for r in read_lines(tmp_path / name / "episodes.jsonl")
    )
    counts = []
    for folder in [*backups, tmp_path / "store"]:
        with Store(folder) as opened:
            opened.verify()
            counts.append(sum(model.episodes for model in opened.models()))
    assert counts == sorted(counts)
    assert counts[0] < counts[-1] == 6


def test_a_commit_follows_what_another_writer_did_meanwhile(episodes, tmp_path):
    store = tmp_path / "store"
    dejanav.run("default", episodes[:1], out=tmp_path / "a", store=store)
    with closing(dejanav.load_pipeline("default")) as slow:
        slow.memory.open(store, writable=True)
        assert Player(slow, 0).play(episodes[0])["relocalized_at"]
        explore = episodes[1].model_copy(update={"task": "explore"})
        dejanav.run("default", [explore], out=tmp_path / "b", store=store)
        with Store(store) as reader:
            (grown,) = reader.models()
            assert slow.memory.commit("slow") == 1
            (final,) = reader.models()
    assert (final.episodes, final.objects) == (3, grown.objects)


def test_a_long_episode_is_saved_as_it_goes_and_resumes_alike(episodes, tmp_path, monkeypatch):
    class Plug:
        @dejanav.hookimpl
        def dejanav_step(self, situation):
            if situation.observation.time == 25:
                raise KeyboardInterrupt

    monkeypatch.setattr("dejanav.experiments.execution.crew.CHECKPOINT_SECONDS", 20)
    explore = [episodes[0].model_copy(update={"task": "explore"})]
    arguments = {"pipeline": "default", "episodes": explore, "overrides": ["max_steps=45"]}
    with pytest.raises(KeyboardInterrupt):
        dejanav.run(**arguments, out=tmp_path / "a", observers=[Plug()])
    with Store(tmp_path / "a/memory") as opened:
        (draft,) = opened.models()
    assert (draft.episodes, draft.places > 10) == (0, True)
    resumed, whole = (dejanav.run(**arguments, out=tmp_path / name) for name in "ab")
    assert untimed(resumed.episodes) == untimed(whole.episodes)
    with Store(tmp_path / "a/memory") as opened:
        assert [model.episodes for model in opened.models()] == [1]


@pytest.mark.parametrize("fate", ["kept", "lost", "damaged", "stale"])
def test_the_index_file_is_only_a_cache(store, models, monkeypatch, fate):
    monkeypatch.setattr(index, "EXACT_PLACES", 10)
    file = store / "places.index"
    with Store(store, writable=True) as opened:
        PlaceIndex(opened).refresh()
        written = file.stat().st_ino
        if fate == "lost":
            file.unlink()
        elif fate == "damaged":
            file.write_bytes(file.read_bytes()[:-99] + bytes(99))
        elif fate == "stale":
            opened.save(models[0], 2)
        (again := PlaceIndex(opened)).refresh()
        for number, descriptor in enumerate(opened.places(2)[1]):
            assert [2, number] in again.search(descriptor, 3, without=[1]).tolist()
        assert not len(again.search(descriptor, 3, without=[1, 2]))
    assert fate != "kept" or file.stat().st_ino == written
    assert file.exists()


def test_the_index_keeps_no_outdated_revision_of_a_model(store, models):
    with Store(store, writable=True) as opened:
        (cache := PlaceIndex(opened)).refresh()
        outdated, other = weakref.ref(cache.map_of(1)), cache.map_of(2)
        opened.save(models[1], 1)
        cache.refresh()
        assert "secret_safe" in {item.category for item in cache.map_of(1).world.objects}
        gc.collect()
        assert outdated() is None
        assert cache.map_of(2) is other


def test_forget_really_erases(cli, store, monkeypatch):
    monkeypatch.setattr(index, "EXACT_PLACES", 10)
    with Store(store, writable=True) as other:
        (running := PlaceIndex(other)).refresh()
        descriptor = other.places(2)[1][0]
        traces = [b"secret_safe", descriptor.astype("<f2").tobytes()]
        assert all(trace in (store / "memory.sqlite").read_bytes() for trace in traces)
        cli("memory", "forget", store, 2)
        assert not (store / "places.index").exists()
        running.refresh()
        assert set(running.search(descriptor, 99)[:, 0]) == {1}
    assert not any(trace in file.read_bytes() for file in store.iterdir() for trace in traces)
    assert [model["id"] for model in json.loads(cli("memory", "list", store, "--json"))] == [1]
    assert "has no model 2" in cli("memory", "forget", store, 2, status=2)


def test_where_and_show(cli, store):
    found = json.loads(cli("memory", "where", store, "Couch", "--json"))
    assert [(entry["model"], entry["room"]) for entry in found] == [
        (1, "living_room"),
        (2, "living_room"),
    ]
    assert (found[1]["x"], found[1]["y"]) == pytest.approx((3, 1), abs=0.2)
    assert "kitchen" in cli("memory", "where", store, "oven")
    assert "No model" in cli("memory", "where", store, "'; DROP TABLE models; --")
    assert "choose one with --model" in cli("memory", "show", store, status=2)
    cli("memory", "show", store, "--model=1")
    assert len(Image.open("model-1.png").getcolors(10**5)) > 10


def test_exports(cli, store, models):
    cli("memory", "export", store, "one.graphml", "--model=1")
    graph = nx.read_graphml("one.graphml")
    assert (len(graph), graph.size()) == (len(models[0].graph), models[0].graph.size())
    assert "oven" in dict(graph.nodes(data="category")).values()
    cli("memory", "export", store, "one.yaml", "--model=1")
    assert ((read_map(Path("one.yaml")).values == 100) == models[0].grid.occupied).all()
    assert "already exists" in cli("memory", "export", store, "one.yaml", "--model=2", status=2)


@pytest.mark.parametrize("source", ["all.json", "copy"])
def test_one_robots_knowledge_goes_to_another(cli, episodes, source):
    first = dejanav.run("default", episodes[:1], out="first")
    cli("memory", "export", "first/memory", "all.json")
    cli("memory", "backup", "first/memory", "copy")
    cli("memory", "import", "other", source)
    assert cli("memory", "list", "other", "--json") == cli("memory", "list", "copy", "--json")
    second = dejanav.run("default", episodes[:1], out="second", store="other")
    assert first.episodes[0]["relocalized_at"] is None
    assert second.episodes[0]["relocalized_at"] < 12


@pytest.mark.parametrize(
    "spoil",
    [
        lambda export: export.update(version=3),
        lambda export: export["models"][1].update(edits=[{"time": 1, "edit": HUGE_NODE}]),
        lambda export: export["models"][1]["grid"].update(rows=10**6, columns=10**6),
        lambda export: export["models"][1]["grid"].update(evidence="AAAA"),
        lambda export: export["models"][1]["objects"][0].update(points=[[np.nan] * 4]),
    ],
)
def test_a_bad_import_adds_nothing(cli, store, spoil):
    cli("memory", "export", store, "all.json")
    spoil(export := json.loads(Path("all.json").read_text()))
    Path("all.json").write_text(json.dumps(export))
    assert "all.json" in cli("memory", "import", store, "all.json", status=2)
    assert len(json.loads(cli("memory", "list", store, "--json"))) == 2


def test_damage_is_noticed_in_a_model_that_was_read_before(store):
    with Store(store) as opened:
        opened.world(1)
        with closing(sqlite3.connect(store / "memory.sqlite")) as other, other:
            other.execute(SPOIL_OBJECTS)
        with pytest.raises(dejanav.InputError, match="checksum"):
            opened.world(1)

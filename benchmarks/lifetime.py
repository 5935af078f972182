"""Memory at scale, on generated houses: many houses, priors, many visits and many places.

python benchmarks/lifetime.py OUT [houses] [thousand] [priors] [visits] [places] [crowded] [index]

`thousand`, `priors` and `places` start from the store that `houses` leaves in OUT, and `crowded`
and `index` from that of `thousand`. `index` takes 3 GB of memory, and 4 GB of disk while it runs.
"""

import contextlib
import gc
import itertools
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from common import run_parts
from visits import floor_of, visit

import dejanav
from dejanav import ExploreGoal, Pose, Stop, Store
from dejanav.memory.place_recognition import descriptors
from dejanav.memory.place_recognition.index import PlaceIndex
from dejanav.memory.place_recognition.voting import CANDIDATES
from dejanav.sim.noise import Noise
from dejanav.sim.scene.generator import generate_house
from dejanav.sim.simulator import Simulator


def megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


class LastMaps:
    """An observer that keeps each episode's own map of the floor, as points in the house."""

    def __init__(self):
        self.floors = {}

    @dejanav.hookimpl
    def dejanav_step(self, situation):
        self.world = situation.live or situation.world

    @dejanav.hookimpl
    def dejanav_episode_finished(self, episode):
        grid = self.world.grid
        points = Pose(*episode.start).apply(grid.points(np.argwhere(grid.free[::2, ::2]) * 2))
        self.floors[episode.id] = np.unique(points // 0.2 @ (1, 1j))


def generated(first, last, visits):
    return dejanav.draw_episodes([f"generated:{seed}" for seed in range(first, last)], visits)


def houses(out):
    """Two visits to each of 200 houses, in one store."""
    episodes, maps = generated(3000, 3200, 2), LastMaps()
    run = dejanav.run(
        "default", episodes, out=out / "houses", overrides=["metrics=[]"], observers=[maps]
    )
    shared, outcomes = run.summary["models_shared_by_houses"], run.summary["outcomes"]
    print(f"200 houses: {shared} models shared; {outcomes}")
    pairs = [
        (first, second)
        for first, second in zip(run.episodes[:200], run.episodes[200:], strict=True)
        if len(np.intersect1d(maps.floors[first["id"]], maps.floors[second["id"]])) * 0.2**2 >= 10
    ]
    steps = [second["relocalized_at"] for _, second in pairs]
    found = [step for step in steps if step is not None]
    merged = sum(first["model"] == second["model"] for first, second in pairs)
    print(
        f"  of {len(pairs)} second visits that overlap the first by 10 m², {len(found)} were "
        f"recognized, at step {np.percentile(found, [50, 90])} (median, 90%), and {merged} merged"
    )


def thousand(out):
    """800 more houses in that store. Each must get a model of its own."""
    with Store(out / "houses/memory") as store:
        store.backup(out / "thousand-store")
        before = set(store.revisions())
    run = dejanav.run(
        "default",
        generated(3200, 4000, 1),
        out=out / "thousand",
        store=out / "thousand-store",
        overrides=["metrics=[]"],
    )
    models = [result["model"] for result in run.episodes if result["model"]]
    with Store(out / "thousand-store") as store:
        lost = len(before | set(models)) - len(store.revisions())
    false = len(models) - len(set(models) - before) + lost
    acted = sum(result["relocalized_at"] is not None for result in run.episodes)
    print(f"1,000 houses: {false} false merges, {acted} false matches; {run.summary['outcomes']}")


def priors(out):
    """First visits to other houses, steered by what the 200 taught, and not."""
    episodes = dejanav.draw_episodes([f"generated:{seed}:10" for seed in range(2000, 2020)], 3)
    tables = dejanav.compare(
        ["default"],
        episodes,
        out=out / "priors",
        overrides=["metrics=[]"],
        sweep={"memory.priors": [False, True]},
        memory=["fixed"],
        store=out / "houses/memory",
    ).tables
    print(tables["results"].markdown(), tables["differences"].markdown())


def visits(out):
    episodes, marks = dejanav.draw_episodes(["generated:7:3"], 1000), {}

    def note(done, _):
        if done in (20, 100, 500, 1000):
            marks[done] = (out / "visits/memory/memory.sqlite").stat().st_size, megabytes()

    run = dejanav.run(
        "default", episodes, out=out / "visits", overrides=["metrics=[]"], progress=note
    )
    for done, (size, memory) in marks.items():
        print(
            f"{done} visits: store {size / 1024:.0f} kB ({size / marks[20][0]:.2f}), "
            f"process {memory:.0f} MB"
        )
    for first in (20, 450, 900):
        spl = np.mean([result["spl"] for result in run.episodes[first : first + 100]])
        print(f"  SPL of visits {first + 1} to {first + 100}: {spl:.3f}")
    with Store(out / "visits/memory") as store:
        print(f"  {run.summary['outcomes']}; {store.models()}")


def refurnished(model, rng):
    """Another house with this one's floor plan: its objects have swapped their categories."""
    graph, objects = model.graph.copy(), dict(model.nodes("object"))
    for name, other in zip(objects, rng.permutation(list(objects)), strict=True):
        evidence = objects[other]["instance"].evidence
        graph.nodes[name]["instance"] = objects[name]["instance"].replace(evidence=evidence)
    model = replace(model, graph=graph)
    nodes = [node for _, node in model.nodes("place")]
    spots = np.reshape([(node["x"], node["y"]) for node in nodes], (-1, 2))
    for node, descriptor in zip(nodes, descriptors.describe(model.world, spots), strict=True):
        node["descriptor"] = descriptor
    return model


def places(out):
    """The store of `houses`, filled up with refurnished copies of its models."""
    rng, folder = np.random.default_rng(0), out / "places"
    shutil.rmtree(folder, ignore_errors=True)
    with Store(out / "houses/memory") as store:
        real = [store.inferred(model.id) for model in store.models() if model.places]
        size = sum(model.places for model in store.models())
        store.backup(folder)
    copies = (refurnished(model, rng) for model in itertools.cycle(real))
    for total in (0, 100_000, 1_000_000):
        with Store(folder, writable=True) as store, store.transaction(write=True):
            while size < total:
                store.save(model := next(copies))
                size += sum(1 for _ in model.nodes("place"))
        with Store(folder, writable=True) as store:
            began = time.process_time()
            PlaceIndex(store).refresh()
            seconds = time.process_time() - began
            print(f"{size} places, {len(store.revisions())} models: indexed in {seconds:.1f} s")
        sys.stdout.flush()
        subprocess.run([sys.executable, __file__, out, "look_up"], check=True)


def look_up(out):
    """In a new process: open the store, and recognize 40 of its houses after a look around."""
    pipeline, began = dejanav.load_pipeline("default"), time.process_time()
    pipeline.memory.open(out / "places", writable=False)
    opened, rng, seconds, right = time.process_time() - began, np.random.default_rng(0), [], 0
    results = (out / "houses/episodes.jsonl").read_text().splitlines()
    for episode, result in zip(
        generated(3000, 3040, 2)[:40], map(json.loads, results), strict=False
    ):
        space = floor_of(generate_house(int(episode.scene.split(":")[1])), pipeline.body)
        start = Pose(*episode.start[:2], rng.uniform(-3, 3))
        _, agent = visit(pipeline, space, start, ExploreGoal(), None, steps=13)
        seconds.append(agent.seconds["memory"])
        right += agent.model == result["model"]
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(
        f"  opens in {opened:.2f} s; {right} of 40 recognized, with {np.median(seconds):.2f} s "
        f"in memory for all look-ups (median); peak {int(peak) / 1024:.0f} MB"
    )


def timed_visit(pipeline, episode):
    """Explore. Returns the CPU seconds of each step, and of memory until it recognized a model."""
    space = floor_of(generate_house(int(episode.scene.split(":")[1])), pipeline.body)
    sensors = set(pipeline.environment.options.sensors)
    robot = Simulator(space, Pose(*episode.start), sensors, Noise(), pipeline.vocabulary)
    steps, recognition = [], np.nan
    with (
        mock.patch("time.perf_counter", time.process_time),  # It is the clock of `agent.seconds`.
        dejanav.Session(pipeline, ExploreGoal(), checkpoint_seconds=np.inf) as agent,
    ):
        for _ in range(100):
            observation, began = robot.observe(), time.process_time()
            action = agent.step(observation)
            steps.append(time.process_time() - began)
            if np.isnan(recognition) and agent.recollection.model:
                recognition = agent.seconds["memory"]
            if isinstance(action, Stop):
                break
            robot.move(action)
    return steps, recognition


def crowded(out, count=12):
    """The same visits with the store of 1,000 houses, and with a store of the visited one alone."""
    pipelines = alone, among = [dejanav.load_pipeline("default") for _ in range(2)]
    among.memory.open(out / "thousand-store", writable=False)
    everything = among.memory.store
    results = map(json.loads, (out / "houses/episodes.jsonl").read_text().splitlines())
    episodes, steps, recognitions = generated(3000, 3000 + count, 2)[:count], ([], []), ([], [])
    timed_visit(among, generated(3199, 3200, 1)[0])  # It loads the kernels.
    for episode, result in zip(episodes, results, strict=False):
        with tempfile.TemporaryDirectory() as folder:
            with Store(folder, writable=True) as store:
                store.save(everything.inferred(everything.current(result["model"])[0]))
            alone.memory.open(Path(folder), writable=False)
            for pipeline, times, seconds in zip(pipelines, steps, recognitions, strict=True):
                own, recognition = timed_visit(pipeline, episode)
                times.extend(own)
                seconds.append(recognition)
            alone.memory.close()
    for name, times, seconds in zip(("1 house", "1,000 houses"), steps, recognitions, strict=True):
        print(
            f"{name}: a step takes {1e3 * np.mean(times):.2f} ms; {np.isfinite(seconds).sum()} of "
            f"{count} recognized, after {1e3 * np.nanmedian(seconds):.1f} ms in memory (median)"
        )


def variations(store, count, rng):
    """For each stored house, the descriptors of `count` others that are much like it.

    In each, a fifth of the objects are replaced by those of any house, all are shifted by about
    0.5 m, and the shape around each place is disturbed by about a fifth.
    """
    houses = []
    for number in store.revisions():
        world, (spots, vectors) = store.inferred_world(number), store.places(number)
        if len(spots) and world.objects:
            shapes = vectors[:, descriptors.OBJECT_DIMENSIONS :]
            shapes = shapes / np.linalg.norm(shapes, axis=1, keepdims=True).clip(min=1e-9)
            distances = descriptors.visible_distances(world, spots).clip(max=2 * descriptors.RANGE)
            houses.append((distances, descriptors.signatures(world.objects), shapes))
    furniture = np.vstack([objects for _, objects, _ in houses])
    for distances, objects, shapes in houses:
        each = count, 1, len(objects)
        others = furniture[rng.integers(len(furniture), size=each)]
        yield descriptors.combine(
            distances + rng.normal(0, 0.5, each),
            np.where(rng.random(each)[..., None] < 0.2, others, objects),
            shapes + 0.05 * rng.standard_normal((count, *shapes.shape), np.float32),
        )


class DescriptorFile:
    """What the index reads of a store, for models that are nothing but their descriptors."""

    writable, transaction, layout = True, contextlib.nullcontext, None

    def __init__(self, folder):
        self.folder, self.spans = folder, {}

    def add(self, vectors):
        with (self.folder / "descriptors").open("ab") as file:
            self.spans[len(self.spans) + 1] = file.tell(), vectors.size
            vectors.tofile(file)

    def places(self, number, **_):
        start, size = self.spans[number]
        vectors = np.fromfile(self.folder / "descriptors", np.float16, size, offset=start)
        vectors = vectors.reshape(-1, descriptors.DIMENSIONS).astype(np.float32)
        return np.zeros((len(vectors), 2)), vectors

    def revisions(self, _):
        return dict.fromkeys(self.spans, 0)

    def revision(self):
        return 0

    def generation(self):
        return "variations"


def index(out, size=10_000_000):
    """The index alone, on variations of the 1,000 houses. The queries are further variations."""
    rng = np.random.default_rng(0)
    with Store(out / "thousand-store") as store, tempfile.TemporaryDirectory(dir=out) as folder:
        queries = np.array([rng.choice(house) for (house,) in variations(store, 1, rng)])[::5]
        count = -(-size // sum(model.places for model in store.models()))
        file, exact = DescriptorFile(Path(folder)), np.full((len(queries), CANDIDATES), -1.0)
        for houses in variations(store, count, rng):
            stored = houses.astype(np.float16)
            for house in stored:
                file.add(house)
            cosines = np.hstack([exact, queries @ np.concatenate(stored, dtype=np.float32).T])
            exact = np.partition(cosines, -CANDIDATES)[:, -CANDIDATES:]
        size = sum(size for _, size in file.spans.values()) // descriptors.DIMENSIONS
        print(f"{size} places; median cosine of the nearest: {np.median(exact.max(axis=1)):.2f}")
        for action in ("built", "read from its file"):
            began, places = time.process_time(), PlaceIndex(file)
            gc.collect()  # The first index goes before the second is read.
            places.refresh()
            print(f"  {action} in {time.process_time() - began:.1f} s", flush=True)
        seconds, cosines = [], []
        for query in queries:
            began, found = time.process_time(), places.search(query, CANDIDATES)
            seconds.append(time.process_time() - began)
            cosines.append([file.places(model)[1][place] @ query for model, place in found])
    cosines, exact = np.array(cosines) + 1e-6, np.sort(exact)  # Sums of float32 differ by that.
    median, slow = 1e3 * np.percentile(seconds, [50, 99])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"  {len(queries)} look-ups: median {median:.1f} ms, 99th percentile {slow:.1f} ms; recall "
        f"{np.mean(cosines >= exact[:, :1]):.3f} of the nearest {CANDIDATES}, and "
        f"{np.mean(cosines.max(axis=1) >= exact[:, -1]):.3f} of the nearest; peak {peak:.1f} GB"
    )


if __name__ == "__main__":
    if sys.argv[2:] == ["look_up"]:
        look_up(Path(sys.argv[1]))
    else:
        run_parts([houses, thousand, priors, visits, places, crowded, index])

"""Each stage's speed on one thread, beside a baseline from PyPI in the same run.

pip install scikit-fmm pyastar2d embreex
python benchmarks/speed.py OUT [step] [mapping] [marching] [astar] [rendering] [area] [building]
    [store]
"""

import itertools
import math
import tempfile
import time
from collections import Counter
from unittest import mock

import numpy as np
import skfmm
from common import SHARED, movingai, run_parts

import dejanav
from dejanav import Agent, Body, Camera, Pose, Store, World
from dejanav.core.grid.frontiers import pieces_of
from dejanav.memory.scene_graph.abstraction import abstract
from dejanav.sim.render.camera import Frame
from dejanav.sim.scene.loader import load_free_space

BIG = {"width": 640, "height": 480}
CONDITIONS = {
    "ideal": {},
    "locobot": {"environment.noise": "locobot"},
    "realistic": {"environment.noise": "realistic", "environment.people": 2},
}


def timed(function, *arguments, **options):
    """Milliseconds, and the result."""
    began = time.process_time()
    result = function(*arguments, **options)
    return 1000 * (time.process_time() - began), result


def offices(side):
    """Where the walls are, in rooms of 80 cells with a door in each wall."""
    wall, door = np.arange(side) % 80 > 77, np.abs(np.arange(side) % 80 - 30) < 9
    return (wall[:, None] & ~door) | (wall & ~door[:, None])


def scikit_fmm(walls):
    """The solve of SemExp's planner: the distance from one cell, to second order."""
    level = np.ma.masked_array(np.ones(walls.shape), walls)
    level[len(walls) // 2 + 10, len(walls) // 2 + 10] = 0
    return timed(skfmm.distance, level)


class Stopwatch:
    """Runs the default pipeline. It times each `Agent.step`, and scikit-fmm after each episode."""

    def __init__(self, episodes, out, **arguments):
        self.steps, self.solves, step = [], [], Agent.step

        def timed_step(agent, observation):
            milliseconds, action = timed(step, agent, observation)
            self.steps.append(milliseconds)
            return action

        with mock.patch.object(Agent, "step", timed_step):
            run = dejanav.run("default", episodes, out=out, observers=[self], **arguments)
        self.results = run.episodes
        #: With the time to save each episode, as it goes and at its end.
        self.mean = 1000 * sum(r["agent_seconds"] for r in run.episodes) / len(self.steps)

    @dejanav.hookimpl
    def dejanav_episode_finished(self):
        self.solves.append(scikit_fmm(offices(240))[0])


def step(out):
    for name, changes in CONDITIONS.items():
        watch = Stopwatch(SHARED / "episodes/objectnav.jsonl", out / name, overrides=changes)
        mean, solve, count = np.mean(watch.steps), np.median(watch.solves), len(watch.steps)
        print(
            f"step, {name}: {mean:.2f} ms, {mean / solve:.3f} of scikit-fmm's {solve:.2f} ms; "
            f"with saving {watch.mean:.2f} ms, {watch.mean / solve:.3f}; "
            f"p99 {np.percentile(watch.steps, 99):.1f} ms; {count} steps"
        )
        stages = sum((Counter(result["stage_seconds"]) for result in watch.results), Counter())
        print("  ", {kind: round(1000 * seconds / count, 2) for kind, seconds in stages.items()})


def mapping(out):
    """Depth frames of whole explorations, into the map and on to its frontiers."""
    pipeline, times = dejanav.load_pipeline("default", {"environment.camera": BIG}), []

    def frontiers_of(grid, pose):
        grid = dejanav.explored_part(grid, pose)
        return pieces_of(grid, dejanav.frontier_mask(grid, pipeline.body.radius))

    class Mapper:
        @dejanav.hookimpl
        def dejanav_episode_started(self):
            rng = np.random.default_rng(0)
            pipeline.mapping.reset(dejanav.Context(pipeline.body, dejanav.ExploreGoal(), rng))

        @dejanav.hookimpl
        def dejanav_step(self, situation):
            seen, pose = situation.observation, situation.pose
            first, world = timed(pipeline.mapping.update, seen, dejanav.Estimate(pose=pose), None)
            second, _ = timed(frontiers_of, world.grid, pose)
            third, _ = timed(dejanav.find_frontiers, world.grid, pose, pipeline.body)
            times.append((first + second, first + third))

    episodes = dejanav.read_episodes(SHARED / "episodes/explore.jsonl")[:4]
    changes = {"environment.camera": BIG, "environment.sensors": ["depth"], "perception": None}
    dejanav.run("frontier", episodes, out=out / "mapping", overrides=changes, observers=[Mapper()])
    cells, ranked = np.mean(times[1:], axis=0)
    print(f"mapping and frontiers: {cells:.2f} ms; with the way to each, {ranked:.2f} ms")


def marching(out):
    middle = np.array([[250, 250]])
    for name, walls in (("open", np.zeros((480, 480), dtype=bool)), ("rooms", offices(480))):
        cost = np.where(walls, np.inf, 1).astype(np.float32)
        runs = [(timed(dejanav.march, cost, middle), scikit_fmm(walls)) for _ in range(30)]
        ours, theirs = np.median([[a[0], b[0]] for a, b in runs], axis=0)
        (_, total), (_, other) = runs[0]
        print(
            f"marching, {name}: {ours:.1f} ms against {theirs:.1f} ms, {theirs / ours:.2f}×; "
            f"they differ by {np.abs(total - other).max():.3f} cells at most"
        )
        if not walls.any():
            true = np.hypot(*(np.indices(walls.shape) - 250))
            errors = [np.abs(each - true).mean() for each in (total, other)]
            print("  mean error: {:.4f} against {:.4f} cells".format(*errors))


def astar(out):
    """pyastar2d solves an easier problem: a diagonal costs as much as a straight step."""
    import pyastar2d

    for name, cost, scenarios in movingai(every=20):
        times = [
            (
                timed(dejanav.plan, cost, start, [goal], "astar")[0],
                timed(pyastar2d.astar_path, cost, start, goal, allow_diagonal=True)[0],
            )
            for start, goal, _ in scenarios
        ]
        ours, theirs = np.mean(times[1:], axis=0)
        print(f"A*, {name}: {ours:.2f} ms against {theirs:.2f} ms, {theirs / ours:.2f}×")


def rendering(out):
    from embreex import mesh_construction, rtcore_scene

    ground, camera = load_free_space(str(SHARED / "data/aws-house/house.glb"), Body()), Camera()
    scene, optics, rng = ground.scene, dejanav.projection(camera), np.random.default_rng(0)
    embree = rtcore_scene.EmbreeScene()
    mesh_construction.TriangleMesh(embree, scene.triangles)

    def rasterized(pose):
        frame = Frame(scene, camera, pose)
        return frame.depth(), frame.labels()

    def traced(eyes, rays):
        hits = embree.run(eyes, rays, output=1)
        return hits["tfar"], scene.labels[hits["primID"]]

    times, agreeing = [], []
    for x, y in rng.choice(ground.grid.points(np.argwhere(ground.standable)), 500):
        pose = Pose(x, y, rng.uniform(-np.pi, np.pi))
        rays = Pose(yaw=pose.yaw).apply(optics.rays).reshape(-1, 3).astype(np.float32)
        eyes = np.tile(pose.apply(optics.position).astype(np.float32), (len(rays), 1))
        (ours, (depth, _)), (theirs, (other, _)) = (
            timed(rasterized, pose),
            timed(traced, eyes, rays),
        )
        times.append((ours, theirs))
        agreeing.append(
            np.isclose(depth.ravel().clip(max=99), other.clip(max=99), atol=0.01).mean()
        )
    ours, theirs = np.mean(times[1:], axis=0)
    print(
        f"rendering: {ours:.2f} ms against {theirs:.2f} ms, {theirs / ours:.2f}×; "
        f"depth agrees within 1 cm in {np.mean(agreeing):.3%} of pixels"
    )


def area(out):
    """A building is explored to its end, and then searched five times from memory."""
    means = {}
    for rooms, seeds in ((5, range(4)), (50, range(1))):
        scenes = [f"generated:{seed}:{rooms}" for seed in seeds]
        floor = np.mean(
            [load_free_space(scene, Body()).standable.sum() * 0.05**2 for scene in scenes]
        )
        for task, count in (("explore", 1), ("object", 5)):
            episodes = dejanav.draw_episodes(scenes, count, task=task, seed=count)
            folder, limit = out / f"area-{rooms}", ["max_steps=20000"]
            watch = Stopwatch(episodes, folder / task, store=folder / "store", overrides=limit)
            mean = np.mean(watch.steps)
            ratio = mean / means.setdefault(task, mean)
            print(f"{floor:.0f} m², {task}: {mean:.2f} ms, {ratio:.2f}×; {len(watch.steps)} steps")


def explored(house, out):
    """The stored map of a house, after one exploration."""
    dejanav.run("default", dejanav.draw_episodes([house], 1, task="explore"), out=out)
    with Store(out / "memory") as store:
        return store.model(1).world


def surrounded(home, other, floor):
    """A map with copies of another all around it, up to so many square meters of known floor."""
    grid, objects = home.grid, list(home.objects)
    pitch = np.maximum(*(np.ptp(each.grid.corners, axis=0) for each in (home, other)))
    count = math.ceil((floor - grid.known_area) / other.grid.known_area)
    sites = itertools.product(range(-count, count + 1), repeat=2)
    for site in sorted(sites, key=lambda site: np.abs(site * pitch).max())[1 : count + 1]:
        pose = Pose(*(site * pitch + home.grid.corners[0] - other.grid.corners[0]))
        grid = other.grid.moved(pose, grid.resolution).over(grid)
        objects += [item.moved(pose) for item in other.objects]
    objects = tuple(item.replace(id=k) for k, item in enumerate(objects, 1))
    return World(grid=grid, objects=objects)


def building(out):
    """The same searches in one house: remembered alone, and as a part of 10,000 m²."""
    house, figures = "generated:1:8", []
    home, other = explored(house, out / "home"), explored("generated:2:12", out / "other")
    for name, world in (("house", home), ("building", surrounded(home, other, 10_000))):
        with Store(folder := out / f"{name}-store", writable=True) as store:
            store.save(abstract(world))
        episodes, options = dejanav.draw_episodes([house], 8), {"store": folder, "memory": "fixed"}
        watch = Stopwatch(episodes, out / name, overrides=CONDITIONS["locobot"], **options)
        first, waits = 0, []
        for result in watch.results:
            waits.append(sum(watch.steps[first : first + result["relocalized_at"] + 1]))
            first += result["steps"] + 1  # The last decision is to stop.
        figures.append(np.array([np.median(watch.steps), np.mean(watch.steps), np.median(waits)]))
        print(
            f"{world.grid.known_area:.0f} m² with {len(world.objects)} objects, {first} steps: "
            f"the median step, the mean step and all steps until it is recognized take "
            f"{figures[-1].round(1)} ms, {(figures[-1] / figures[0]).round(2)}×"
        )


def store(out):
    """The same episodes, half of them in known houses, on stores of 10 and of 100 houses."""
    houses = [f"generated:{seed}" for seed in range(3000, 3105)]
    trials, means = dejanav.draw_episodes(houses[:5] + houses[100:], 3, seed=1), []
    for first, last in ((0, 10), (10, 100)):
        visits = dejanav.draw_episodes(houses[first:last], 1)
        dejanav.run("default", visits, out=out / f"store-fill-{last}", store=out / "store")
        watch = Stopwatch(trials, out / f"store-{last}", store=out / "store", memory="fixed")
        means.append(np.mean(watch.steps))
        print(f"a store of {last} houses: {means[-1]:.2f} ms, {means[-1] / means[0]:.2f}×")


if __name__ == "__main__":
    # A process takes about a second to load the compiled kernels.
    with tempfile.TemporaryDirectory() as folder:
        dejanav.run("default", dejanav.draw_episodes(["generated:1:4"], 4), out=folder)
    run_parts([step, mapping, marching, astar, rendering, area, building, store])

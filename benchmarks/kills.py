"""Kills a process that is running episodes, again and again, and checks its store each time.

python benchmarks/kills.py [OUT]

Most moments of a run touch no file, so every other kill is timed to fall into a write.
"""

import contextlib
import itertools
import json
import multiprocessing
import random
import time

from common import scratch

import dejanav


def keep_visiting(episodes, out, store):
    for lap in itertools.count():
        dejanav.run(
            "default", episodes, out=f"{out}-{lap}", store=store, overrides=["max_steps=11"]
        )


def wait_for(path, process):
    while process.is_alive():
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_size:
                return
        time.sleep(0.001)


def kill_often(folder, kills, seed=0):
    """The number of finished episodes, and of kills that left a transaction half done."""
    rng, store = random.Random(seed), folder / "store"
    episodes = dejanav.draw_episodes(["generated:2:3", "generated:5:3"], 20)
    dejanav.run("default", episodes[:4], out=folder / "run-first", store=store)
    journal, torn = store / "memory.sqlite-journal", 0
    for kill in range(kills):
        # Forked, so that it starts with everything imported and compiled.
        arguments = (rng.sample(episodes, 4), folder / f"run-{kill}", store)
        process = multiprocessing.get_context("fork").Process(target=keep_visiting, args=arguments)
        process.start()
        # Paced by the process itself, so that every round has a finished episode to lose.
        began, results = time.monotonic(), folder / f"run-{kill}-0/episodes.jsonl"
        wait_for(results, process)
        if kill % 2:
            wait_for(journal, process)
        time.sleep(rng.uniform(0, 0.005 if kill % 2 else (time.monotonic() - began) / 2))
        assert process.is_alive()
        process.kill()
        process.join()
        torn += journal.exists()

        finished = sum(path.read_text().count("\n") for path in folder.glob("*/episodes.jsonl"))
        with dejanav.Store(store) as opened:
            opened.verify()
            counted = sum(model.episodes for model in opened.models())
            for path in folder.glob(f"run-{kill}-*/episodes.jsonl"):
                run = json.loads(path.with_name("run.json").read_text())["id"]
                for line in path.read_text().split("\n")[:-1]:
                    assert opened.model_of(f"{run}/{json.loads(line)['id']}"), "an episode is lost"
        # A kill between the commit and the result's line leaves one more in the store.
        assert finished <= counted <= finished + kill + 1
    return finished, torn


if __name__ == "__main__":
    with scratch() as out:
        finished, torn = kill_often(out, 200)
    print(f"200 kills, {torn} inside a transaction: always whole, all {finished} episodes kept")

"""Traversability, work zones and PBO, each beside its baseline.

python benchmarks/hazards.py OUT [goals] [spills] [repair] [zones] [noisy_zones] [classifiers] [pbo]

None was trained in a house that it is measured in.
"""

import csv
import itertools
import time
from dataclasses import replace

import numpy as np
import torch
from common import SHARED, WORKERS, first_houses, print_tables, run_parts, tabulate
from scipy import stats

import dejanav
from dejanav.experiments.analysis.statistics import house_of, interval
from dejanav.learning.envs.hazard_views import draw_hazard_views
from dejanav.learning.networks import hazards
from dejanav.learning.networks.classification import Classifier
from dejanav.learning.networks.weights import SHIPPED, load_network
from dejanav.learning.training.recipes import furniture, work_zones
from dejanav.learning.training.session import Session, Settings
from dejanav.learning.training.supervised import fit, house_seeds, predictions, scores
from dejanav.plugins.traversability.repair import repaired

SCENES = [f"generated:{300 + k}:{4 + k % 4}" for k in range(12)]
SCENES += [SHARED / f"data/procthor/large/large_{k:02}.json.gz" for k in range(4)]
TEST_HOUSES = range(60_000, 60_040)
#: The baseline tries each of these weight decays, and PBO has as many copies.
DECAYS, SEEDS = (0.0, 0.1, 0.3, 1.0), range(4)


def shipped(kind, name):
    return load_network(kind, SHIPPED / f"{name}.safetensors")


def goals(out):
    """Houses without hazards, in which the network can only do harm."""
    episodes = first_houses("objectnav", 16)[:16]
    arms = {name: (name, "metrics=[]") for name in ("default", "segmentation")}
    tabulate(out / "goals", episodes, arms)


def avoidance(out, pipeline, episodes, *settings):
    """Both arms have the same camera, and meet the same hazards."""
    arms = {"depth": ["mapping=occupancy"], pipeline: []}
    runs = {
        name: dejanav.run(
            pipeline,
            episodes,
            out=out / name,
            overrides=[*settings, *own, "metrics=[hazards]"],
            memory="off",
            workers=WORKERS,
        )
        for name, own in arms.items()
    }
    print_tables(runs, ("results", "differences", "outcomes"))
    avoided = [
        (house_of(episode), hazard not in own["hazards_touched"])
        for episode, blind, own in zip(episodes, *(r.episodes for r in runs.values()), strict=True)
        for hazard in blind["hazards_touched"]
    ]
    for name, run in runs.items():
        print(f"{name} touched {sum(result['hazard_contacts'] for result in run.episodes)}")
    print(f"Avoided {interval(avoided).format()} of the {len(avoided)} that depth alone touched")


def spills(out):
    episodes = dejanav.draw_episodes(SCENES, 2, min_distance=4)
    avoidance(
        out / "spills", "segmentation", episodes, "environment.hazards={spills: 12, glare: 0.7}"
    )


def zones(out):
    episodes = dejanav.draw_episodes(SCENES[:12], 2, min_distance=4)
    avoidance(out / "zones", "work-zones", episodes, "environment.hazards.work_zones=6")


def noisy_zones(out):
    episodes = dejanav.draw_episodes(SCENES[:12], 2, min_distance=4)
    settings = "environment.hazards.work_zones=6", "environment.noise=realistic"
    avoidance(out / "noisy-zones", "work-zones", episodes, *settings)


def repair(out):
    """The labels of the pixels that the repair replaces."""
    network, right = shipped(hazards.GroundSegmenter, "traversability"), {False: [], True: []}
    for seed in TEST_HOUSES[:12]:
        views = draw_hazard_views([seed])
        for color, classes in zip(views.color, views.classes, strict=True):
            chances = network.chances(color)
            mended = repaired(color, chances, block=9)
            judged = (mended != chances).any(axis=-1) & mended.any(axis=-1)
            judged &= np.isin(classes, (hazards.FLOOR, hazards.HAZARD))
            for repairing, found in ((False, chances), (True, mended)):
                right[repairing] += [(seed, v) for v in (found.argmax(axis=-1) == classes)[judged]]
    for repairing, values in right.items():
        print(f"Repair {repairing}: {interval(values).format()} of {len(values)} pixels are right")


def classifiers(out):
    names = ("work-zones", "work-zones-color", "work-zones-six-channel")
    networks = [shipped(hazards.WorkZoneClassifier, name) for name in names]
    rows = []
    for seed in TEST_HOUSES:
        views = work_zones.generated(range(seed, seed + 1))
        images = work_zones.masked(views, networks[0].segmenter).images
        right = [predictions(network, images) == views.labels for network in networks]
        rows += [(seed, *row) for row in zip(views.labels, *right, strict=True)]
    houses, labels, *right = np.array(rows, dtype=int).T
    print(f"{len(rows)} views, of which {labels.sum()} show a work zone")
    for name, own in zip(names, right, strict=True):
        accuracy, change = (interval(zip(houses, v, strict=True)) for v in (own, own - right[0]))
        print(
            f"{name}: accuracy {accuracy.format()}, less two-branch {change.format(signed=True)}; "
            f"of zones {own[labels == 1].mean():.3f}, of clear views {own[labels == 0].mean():.3f}"
        )


def pbo(out):
    """Each seed has its own training houses and initial weights. A finished training is kept."""
    torch.set_flush_denormal(True)
    validation = furniture.generated(range(50_000, 50_040))
    test, rows = furniture.generated(range(60_000, 60_100)), []
    for seed in SEEDS:
        (folder := out / f"pbo/{seed}").mkdir(parents=True, exist_ok=True)
        rows.append(pbo_trial(folder, seed, validation, test))
        print(rows[-1], flush=True)
    for decay in DECAYS:
        print(f"Decay {decay}: {np.mean([row[decay]['class_accuracy'] for row in rows]):.3f}")
    measures = "class_accuracy", "accuracy", "rare", "norm_spread"
    for baseline, measure in itertools.product(("tuned", "adjusted"), measures):
        other, own = (np.array([row[arm][measure] for row in rows]) for arm in (baseline, "pbo"))
        low, high = stats.ttest_rel(own, other).confidence_interval()
        print(
            f"{measure}: {baseline} {other.mean():.3f}, PBO {own.mean():.3f}, "
            f"difference {(own - other).mean():+.3f} [{low:+.3f}, {high:+.3f}]"
        )


def pbo_trial(folder, seed, validation, test):
    """The scores of each decay, of the one that is best in validation, and of PBO.

    The baseline `adjusted` tunes its decay likewise, with the mean of PBO's logit adjustments.
    """

    def session_of(copies):
        settings = Settings("furniture", seed, scale=0.16, pbo=copies)
        return Session(settings, folder, torch.device("cpu"), lambda *_: None)

    def trial(name, schedule, copies=None):
        session, began = session_of(copies), time.process_time()
        network = session.build(Classifier, width=12, classes=[*training.classes])
        fit(session, name, network, training, validation, schedule)
        norms = network.layers[-1].weight.detach().norm(dim=1)
        return {
            "validation": scores(network, validation)["class_accuracy"],
            "cpu_seconds": round(time.process_time() - began),
            "rare": scores(network, rare)["class_accuracy"],
            "norm_spread": round(float(norms.std() / norms.mean()), 4),
        } | scores(network, test)

    def sweep(name, adjustment):
        schedule = replace(furniture.SCHEDULE, adjustment=adjustment)
        return {d: trial(f"{name}-{d}", replace(schedule, weight_decay=d)) for d in DECAYS}

    training = furniture.long_tailed(furniture.generated(house_seeds(session_of(None), 400, 0)[0]))
    counts = np.bincount(training.labels, minlength=len(training.classes))
    rare = test.subset(np.isin(test.labels, counts.argsort()[:8]))
    own = trial("pbo", furniture.PBO_SCHEDULE, len(DECAYS))
    with (folder / "curves/pbo.csv").open() as file:
        adjustment = np.mean([float(v) for _, name, v in csv.reader(file) if name == "adjustment"])
    plain, adjusted = sweep("plain", 0.0), sweep("adjusted", adjustment)
    return plain | {
        "tuned": max(plain.values(), key=lambda row: row["validation"]),
        "adjusted": max(adjusted.values(), key=lambda row: row["validation"]),
        "pbo": own | {"adjustment": round(float(adjustment), 2)},
        "examples": [int(f(counts)) for f in (sum, max, min)],
    }


if __name__ == "__main__":
    run_parts([goals, spills, repair, zones, noisy_zones, classifiers, pbo])

"""A classifier of furniture, whose categories have a long tail; or of a user's own classes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dejanav.learning.envs.furniture_crops import CATEGORIES, SIDE, draw_crops
from dejanav.learning.networks.classification import Classifier
from dejanav.learning.training.pictures import read_classes
from dejanav.learning.training.session import Session
from dejanav.learning.training.supervised import (
    Examples,
    Schedule,
    fit,
    house_seeds,
    recolored,
    scores,
)

#: About 45 passes over the examples, after which the network knows nearly all of them by heart.
SCHEDULE = Schedule(5000, batch=64, rate=1e-2, weight_decay=0.03, augment=recolored)
#: PBO spares the output layer, and the others can then take more decay. An adjustment of 1 is the
#: one that theory gives for the mean class accuracy.
PBO_SCHEDULE = replace(SCHEDULE, weight_decay=0.3, adjustment=1.0)
#: The commonest category has this many times the examples of the rarest. In houses it is near 20.
IMBALANCE = 100


def generated(seeds: range) -> Examples:
    """The furniture of some houses."""
    return Examples(*draw_crops(seeds), CATEGORIES)


def long_tailed(examples: Examples) -> Examples:
    """The first examples of each class, fewer by a constant factor from each rank to the next."""
    counts = np.bincount(examples.labels, minlength=len(examples.classes))
    quotas = np.ceil(np.geomspace(counts.max(), counts.max() / IMBALANCE, len(counts))).astype(int)
    ranked = zip(np.argsort(-counts, kind="stable"), quotas, strict=True)
    return examples.subset(np.hstack([np.flatnonzero(examples.labels == k)[:n] for k, n in ranked]))


def classifier(session: Session, part: str) -> None:
    """Without PBO every example counts alike, and only the weight decay helps rare classes."""
    if folder := session.settings.pictures:
        training, validation = read_classes(Path(folder), (SIDE, SIDE))
    else:
        training, validation = map(generated, house_seeds(session, 400, 100))
        training = long_tailed(training)
    network = session.build(Classifier, width=session.size(12, 64), classes=[*training.classes])
    schedule = PBO_SCHEDULE if session.settings.pbo else SCHEDULE
    fit(session, part, network, training, validation, schedule)
    session.export(part, network, **scores(network, validation))


PARTS, OPTIONS = {"furniture": classifier}, ("pictures", "pbo")

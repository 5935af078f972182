"""Late fusion of a closed-set and an open-vocabulary detector, as a product of experts.

The first draws better boxes and is surer of the common categories. The second knows the
look-alikes that the first has no name for, and gives each box an embedding.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax, logit, softmax

from dejanav import Floats, Vocabulary
from dejanav.plugins.perception.boxes import Boxes, areas, distinct, overlaps
from dejanav.plugins.perception.classifier import Classifier
from dejanav.plugins.perception.models import ClosedSet, OpenVocabulary


class Weights(NamedTuple):
    """A category's log-odds against "nothing", from the two models' logits."""

    closed: float
    open: float
    offset: float


#: For a category that both models know, and for one that only one knows. With the first and the
#: limits below, the Brier score is within 0.02 of its neighbors' best (benchmarks/fusion.py).
BOTH, CLOSED_ONLY, OPEN_ONLY = Weights(0.6, 0.65, 1.8), Weights(1, 0, -1.4), Weights(0, 1.2, 2.4)
#: The log-odds lost for each logit by which the open-vocabulary model prefers another category.
#: The closed set is sure that a painting is a television, since it has no better name for it.
RIVALRY = 1.3
#: Logits added to the open-vocabulary model's scores for what it underrates. In generated houses
#: they raise the recall of goals from 0.59 to 0.62 at the same precision, and photos lose nothing.
UNDERRATED = {"bed": 0.5, "fridge": 0.7, "sink": 0.5, "sofa": 0.5}
#: Each model's scores are held to a range, so that neither can veto the other or overrule it.
CLOSED_RANGE, OPEN_RANGE = (0.1, 0.999), (0.005, 0.9)
#: A score that stands for none, since the logit of zero is infinite.
NEGLIGIBLE = 1e-4
#: From this score a model's box is proposed.
CLOSED_PROPOSAL, OPEN_PROPOSAL = 0.1, 0.05
#: A model's box begins to speak for another at the first overlap (IoU), and does in full from the
#: second. The open-vocabulary model's boxes are rough, so that less is asked of them.
CLOSED_IOU, OPEN_IOU = (0.3, 1.0), (0.2, 0.5)
#: A box goes to the classifier from this share of the image, if its chance lies in this range. From
#: 0.3 on, it would get 40% more crops, and goals would be found no better in generated houses.
MIN_AREA, DOUBT = 0.02, (0.5, 0.97)
#: It chooses among the categories with this share of the likeliest's chance, and takes at most the
#: second from any one's log-odds: in a cluttered room, it is apt to name a neighbor in the crop.
RIVAL, MAX_LOSS = 0.02, 4.0


class Ensemble:
    """Finds `categories`. With no open-vocabulary model, those are the closed set."""

    def __init__(
        self,
        models: Sequence[OpenVocabulary | ClosedSet],
        wanted: Sequence[str],
        vocabulary: Vocabulary,
        classifier: Classifier | None = None,
    ) -> None:
        self._classifier = classifier
        self._closed = next((model for model in models if isinstance(model, ClosedSet)), None)
        self.open = next((model for model in models if isinstance(model, OpenVocabulary)), None)
        self._columns = self._closed.columns(vocabulary) if self._closed else {}
        self.categories = list(dict.fromkeys(wanted) if self.open else self._columns)

    def find(self, color: NDArray[np.uint8], detail: float) -> Boxes:
        """One box for each object, with the log-odds of each category as its scores."""
        known = np.array([name in self._columns for name in self.categories])
        closed = opened = Boxes(np.empty((0, 4)), np.empty((0, len(known))), np.empty((0, 0)))
        if self._closed:
            closed = self._closed.find(color, detail)
            columns = [self._columns.get(name, 0) for name in self.categories]
            closed = closed._replace(scores=closed.scores[:, columns] * known)
        if self.open:
            opened = self.open.find(color, self.categories, detail)
            bias = [UNDERRATED.get(name, 0.0) for name in self.categories]
            opened = opened._replace(scores=expit(logit(opened.scores) + bias))
        weights = np.where(known[:, None], BOTH if self.open else CLOSED_ONLY, OPEN_ONLY)
        boxes = fuse(closed, opened, weights)
        return boxes.only(distinct(boxes.corners, chances_of(boxes.scores)))

    def classified(self, color: NDArray[np.uint8], boxes: Boxes) -> Boxes:
        """With the classifier's word on the boxes that are in doubt.

        A person stays one, whatever they sit on.
        """
        if self._classifier is None:
            return boxes
        corners, scores, vectors = boxes.corners, boxes.scores.copy(), boxes.vectors
        chances = chances_of(scores)
        best = chances.max(axis=1, keepdims=True)
        rivals = chances >= RIVAL * best
        doubtful = (chances.sum(1) >= DOUBT[0]) & (best[:, 0] < DOUBT[1]) & (rivals.sum(1) > 1)
        doubtful &= np.array(self.categories)[chances.argmax(axis=1)] != "person"
        if (doubtful := doubtful & (areas(corners) >= MIN_AREA)).any():
            logits = self._classifier.logits(color, corners[doubtful], self.categories)
            logs = log_softmax(np.where(rivals[doubtful], logits, -np.inf), axis=1)
            scores[doubtful] += logs.clip(min=-MAX_LOSS)
        return Boxes(corners, scores, vectors)


def fuse(closed: Boxes, opened: Boxes, weights: Floats) -> Boxes:
    """`weights` has the `Weights` of each category."""
    corners = np.vstack([_proposals(closed, CLOSED_PROPOSAL), _proposals(opened, OPEN_PROPOSAL)])
    # With no second model there is nothing to veto, and a floor would only dilute the best class.
    least, most = CLOSED_RANGE if len(opened.corners) else (NEGLIGIBLE, CLOSED_RANGE[1])
    first = logit(_opinion(closed, corners, CLOSED_IOU).scores.clip(least, most))
    _, scores, vectors = _opinion(opened, corners, OPEN_IOU)
    second = logit(scores.clip(*OPEN_RANGE))
    behind = second.max(axis=1, keepdims=True) - second
    log_odds = weights[:, 0] * first + weights[:, 1] * second + weights[:, 2] - RIVALRY * behind
    return Boxes(corners, log_odds, vectors)


def chances_of(log_odds: Floats) -> Floats:
    """The chance of each category. Their sum, that a box holds anything, is the best one's alone.

    A detector's scores for similar names rise together, so many weak ones make no strong one.
    """
    return np.asarray(expit(log_odds.max(axis=-1, keepdims=True)) * softmax(log_odds, axis=-1))


def _proposals(model: Boxes, least: float) -> Floats:
    return np.asarray(model.corners[model.scores.max(axis=1) >= least])


def _opinion(model: Boxes, corners: Floats, ious: tuple[float, float]) -> Boxes:
    """A model's best scores over each box, weighted by overlap; and its best box's vector."""
    scores = np.zeros((len(corners), model.scores.shape[1]))
    vectors = np.zeros((len(corners), model.vectors.shape[1]))
    for k, weights in enumerate(np.interp(overlaps(corners, model.corners)[0], ious, (0, 1))):
        if (near := weights > 0).any():
            votes = weights[near, None] * model.scores[near]
            scores[k], vectors[k] = votes.max(axis=0), model.vectors[near][votes.max(1).argmax()]
    return Boxes(corners, scores, vectors)

"""The back end: a submap for each node of a pose graph, and loop closures between them."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from dejanav import Floats, Ints, Mask, Pose, Scan, ScanMatcher
from dejanav.plugins.localization.covariances import MATCH_FLOOR, UNKNOWN, transported
from dejanav.plugins.localization.free_space import FreeSpace
from dejanav.plugins.localization.loop_closure import (
    MIN_INLIERS,
    NO_PRIOR,
    Closure,
    closure_of,
    find_closure,
    window,
)
from dejanav.plugins.localization.manhattan import SIGMA, ManhattanPrior
from dejanav.plugins.localization.pose_graph import LEVER, PoseGraph, Relation, spread
from dejanav.plugins.localization.submaps import EMPTY, fused, merged

#: A submap can be tracked against if its place relative to the current one is this sure, in
#: meters. Any other takes a loop closure first.
LOCAL_SPREAD = 0.06
#: Within this many edges, and for the last few submaps, this many meters will do.
LOCAL_HOPS, MAX_SPREAD = 2, 0.6
#: The local map holds the last few submaps, and the nearest others up to this number in all.
RECENT, LOCAL = 5, 9
#: Two submaps overlap enough for a closure if their nodes are within this many meters.
OVERLAP = 5.0
#: A closure that moves its node by less than this, in meters, waits for the next optimization.
NEGLIGIBLE = 0.03
#: Two submaps are linked without a search if their nodes are within this many meters, and this
#: sure of each other. The overlap of at most `LINK_TRIES` is measured.
LINK_RANGE, LINK_SPREAD, LINK_TRIES = 12.0, 0.3, 10
#: A node seeks links until this many closures end in it. So edges, too, follow the area.
MAX_LINKS = 3
#: Each step runs as many iterations as make up this many nodes, and at least one: about 10 ms.
NODES_PER_STEP = 1000


class SubmapGraph:
    """Submaps are in the frames of their nodes. `node` is the one that the robot is tied to."""

    def __init__(self, origin: Pose) -> None:
        self.graph, self.submaps = PoseGraph(origin), [EMPTY]
        self.node, self.relation = 0, self.graph.relation(0)
        self._recent = [0]
        self._optimization: Iterator[None] | None = None
        self._unconfirmed: Closure | None = None
        self._manhattan = ManhattanPrior()

    def insert(self, scan: Scan, free: FreeSpace, pose: Pose) -> None:
        """Add a scan, taken at `pose` in the node's frame, to the node's submap."""
        self._manhattan.observe(self.node, scan, pose)
        submap = self.submaps[self.node]
        stale = free.contains(submap, pose)
        self.submaps[self.node] = fused(ScanMatcher(submap), scan.moved(pose), stale)

    def local_map(self) -> Scan:
        """The submaps around, in the node's frame."""
        near = [k for k in self._nearest(self.node, _local(self.relation)) if k not in self._recent]
        return self._merged([*near[: LOCAL - len(self._recent)], *self._recent])

    def move_on(
        self, scan: Scan, pose: Pose, covariance: Floats, lost: float, radius: float
    ) -> Pose:
        """Tie the robot, at `pose` in the node's frame, to a node within `radius`, or a new one.

        `lost` is the variance of heading lost on the way. Returns that node's pose in the frame of
        the last.
        """
        last = self.graph.pose(self.node)
        gaps = np.where(_local(self.relation), self._distances(last.compose(pose)), np.inf)
        if gaps.min() < radius:
            self.node = int(gaps.argmin())
        else:
            self.node = self.graph.extend(self.node, pose, covariance + MATCH_FLOOR)
            self.submaps.append(EMPTY)
            self._square_up(scan, lost)
        self.relation = self.graph.relation(self.node)
        sure = spread(self.relation.covariances) < MAX_SPREAD
        self._recent = [*(k for k in self._recent if sure[k] and k != self.node), self.node]
        del self._recent[:-RECENT]
        return last.to(self.graph.pose(self.node))

    def close_loop(self) -> None:
        """Look for the last few submaps among those that may be near, and are not yet local."""
        if self._optimization:
            return
        graph, covariances = self.graph, self.relation.covariances
        guess, distant = graph.pose(self.node), ~_local(self.relation)
        distant[self._recent] = False
        sight = np.where(spread(covariances) < LINK_SPREAD, OVERLAP, LINK_RANGE)
        within = self._distances(guess) < sight + window(covariances)[0]
        if not len(candidates := self._nearest(self.node, distant & within)):
            return
        target = int(candidates[0])
        covariance, piece = covariances[target], distant & _local(graph.relation(target))
        reach = OVERLAP + float(window(covariance)[0])
        nodes = self._nearest(target, piece)[: math.ceil(LOCAL * reach / OVERLAP)]
        pieces = [self.submaps[k].moved(graph.pose(k)) for k in nodes]
        reference = ScanMatcher(Scan.joined(pieces))
        closure = find_closure(self._merged(self._recent), reference, guess, covariance)
        if closure is None:
            return
        earlier, self._unconfirmed = self._unconfirmed, closure
        if not closure.certain and not (earlier and closure.confirms(earlier)):
            return
        start = int(nodes[self._distances(closure.pose)[nodes].argmin()])
        self._unconfirmed = None
        self._connect(start, closure)

    def link(self) -> None:
        """Match the node's submap to the one that overlaps it most, of those not yet linked."""
        graph, (covariances, hops) = self.graph, self.relation
        guess, spreads = graph.pose(self.node), spread(covariances)
        near = (hops > 1) & (spreads < LINK_SPREAD) & (self._distances(guess) < LINK_RANGE)
        links = np.count_nonzero(graph.edges["ends"][graph.edges["closure"], 1] == self.node)
        if self._optimization or links >= MAX_LINKS or not near.any():
            return
        nodes = self._nearest(self.node, near)
        own = self.submaps[self.node]
        matcher = ScanMatcher(own)

        def overlap(k: int) -> int:
            sample = self.submaps[k][::4].moved(guess.to(graph.pose(k)))
            return int(np.count_nonzero(matcher.nearest(sample, LINK_SPREAD) >= 0))

        other = max(nodes[:: len(nodes) // LINK_TRIES + 1].tolist(), key=overlap)
        reference = ScanMatcher(self.submaps[other].moved(graph.pose(other)))
        fit = reference.align(own, guess, guess, NO_PRIOR)
        closure = closure_of(fit.pose, fit.information, guess, covariances[other])
        if closure and fit.constrained and fit.inliers >= MIN_INLIERS:
            self._connect(other, closure)

    def _connect(self, start: int, closure: Closure) -> None:
        graph, frame = self.graph, self.graph.pose(start)
        noise = transported(closure.covariance, -frame.yaw)
        error = closure.guess.to(closure.pose)
        pending = math.hypot(error.x, error.y, LEVER * error.yaw) > NEGLIGIBLE
        graph.connect(start, self.node, frame.to(closure.pose), noise, pending=pending)
        if pending:
            self._optimization = graph.optimize()
        else:
            self.relation = graph.relation(self.node)

    def optimize(self) -> bool:
        """Go on with any optimization that is under way. Returns whether it has now ended."""
        if self._optimization is None:
            return False
        for _ in range(max(NODES_PER_STEP // len(self.submaps), 1)):
            if next(self._optimization, True):
                self._optimization, self.relation = None, self.graph.relation(self.node)
                return True
        return False

    def _square_up(self, scan: Scan, variance: float) -> None:
        """Give a new node an edge of heading alone, if the Manhattan prior has one."""
        graph, start = self.graph, self._manhattan.node
        motion = graph.pose(start).to(graph.pose(self.node))
        turn = self._manhattan.correction(scan, motion.yaw, variance)
        if turn is not None and not self._optimization:
            noise = np.diag([UNKNOWN, UNKNOWN, SIGMA**2])
            graph.connect(start, self.node, motion._replace(yaw=motion.yaw + turn), noise)
            self._optimization = graph.optimize()

    def _distances(self, pose: Pose) -> Floats:
        return np.asarray(
            np.hypot(self.graph.poses[:, 0] - pose.x, self.graph.poses[:, 1] - pose.y)
        )

    def _nearest(self, node: int, allowed: Mask) -> Ints:
        nodes = np.flatnonzero(allowed)
        return nodes[self._distances(self.graph.pose(node))[nodes].argsort(kind="stable")]

    def _merged(self, nodes: Iterable[int]) -> Scan:
        frame = self.graph.pose(self.node)
        return merged(self.submaps[k].moved(frame.to(self.graph.pose(k))) for k in nodes)


def _local(relation: Relation) -> Mask:
    spreads = spread(relation.covariances)
    return spreads < np.where(relation.hops <= LOCAL_HOPS, MAX_SPREAD, LOCAL_SPREAD)

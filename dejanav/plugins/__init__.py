"""The built-in plugins, offered through the same entry point and hook as anyone else's."""

from dejanav import Offer, hookimpl

_BUILT_IN = {
    "environment": {
        "habitat": "environments.habitat.environment:Habitat",
        "ros": "environments.ros.robot:RosRobot",
        "sim": "environments.sim:Sim",
    },
    "perception": {"labels": "perception.labels:LabelPerception"},
    "localization": {
        "odometry": "localization.odometry:Odometry",
        "slam": "localization.slam:Slam",
    },
    "mapping": {"occupancy": "mapping.occupancy:OccupancyMapper"},
    "memory": {"abstract-model": "memory.abstract_model:AbstractModelMemory"},
    "exploration": {
        "bayesian": "exploration.bayesian:BayesianExploration",
        "poi": "exploration.interest:PointsOfInterest",
        "fallback": "exploration.fallback:Fallback",
        "frontier": "exploration.frontier:FrontierExploration",
    },
    "navigation": {
        "astar": "navigation.planned:AStar",
        "dijkstra": "navigation.planned:Dijkstra",
        "fmm": "navigation.planned:FastMarching",
        "rollout": "navigation.planned:TrajectoryRollout",
    },
    "end_to_end": {"random": "end_to_end.random_walk:RandomWalk"},
    "task": {
        "area": "tasks.standard:AreaTask",
        "explore": "tasks.standard:ExploreTask",
        "object": "tasks.standard:ObjectTask",
        "point": "tasks.standard:PointTask",
    },
    "metric": {"map": "metrics.map_quality:MapQuality"},
}


@hookimpl
def dejanav_plugins() -> list[Offer]:
    """Offer each plugin by its import path, so that listing them imports none."""
    return [
        Offer(kind, name, f"{__name__}.{source}")
        for kind, plugins in _BUILT_IN.items()
        for name, source in plugins.items()
    ]

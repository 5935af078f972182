"""The contract suite for the ``ros`` environment, with the simulator as its robot."""

import json
from contextlib import closing

import pytest
from contract import CAMERA, CLAUSES, START, Trial, write_room

from dejanav import load_pipeline


@pytest.mark.parametrize(
    ("clause", "motion"),
    [*((clause, "continuous") for clause in CLAUSES), *((c, "discrete") for c in CLAUSES[2:4])],
)
def test_contract(launch, stack, tmp_path, clause, motion):
    room = write_room(tmp_path / "room.glb")
    launch("ros-sim", room, "--start", *START, f"--set=environment.camera={json.dumps(CAMERA)}")
    settings = {"use": "ros", "motion": motion, "sensors": ["laser", "depth", "color", "labels"]}
    pipeline = stack.enter_context(closing(load_pipeline("frontier", {"environment": settings})))
    clause(Trial(pipeline.environment, room))

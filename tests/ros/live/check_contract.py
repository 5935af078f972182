"""The contract suite for the ``ros`` environment, with the simulator as its robot."""

import json
from contextlib import closing

import pytest
from contract import CAMERA, CLAUSES, START, Trial, collisions, write_room

from dejanav import load_pipeline


@pytest.mark.parametrize(
    ("clause", "motion"),
    [*((clause, "continuous") for clause in CLAUSES), (collisions, "discrete")],
)
def test_contract(launch, peer, stack, tmp_path, clause, motion):
    room = write_room(tmp_path / "room.glb")
    camera = f"--set=environment.camera={json.dumps(CAMERA)}"
    launch("ros-sim", room, "--start", *START, camera, "--clock", "--lockstep")
    assert peer.truth["pose"] == list(START)  # It may take long to come up.
    settings = {"use": "ros", "motion": motion, "sensors": ["laser", "depth", "color", "labels"]}
    settings["ros_args"] = ["-p", "use_sim_time:=true"]
    pipeline = stack.enter_context(closing(load_pipeline("frontier", {"environment": settings})))
    clause(Trial(pipeline.environment, room))

import logging
from pathlib import Path

import pytest

import dejanav


@pytest.mark.parametrize("name", ["wall-follower", "revisits"])
def test_conforms(name):
    dejanav.assert_conforms(name)


def test_the_pipeline_explores_and_is_observed(tmp_path, caplog):
    caplog.set_level(logging.INFO, "dejanav_wall_follower")
    episodes = dejanav.draw_episodes(["generated:2:3"], 1, task="explore")
    pipeline = Path(__file__).parent.parent / "left-hand.yaml"
    (result,) = dejanav.run(pipeline, episodes, out=tmp_path).episodes
    assert result["coverage"] > 0.9
    assert result["revisits"] > 0
    assert f"{result['id']} ended as {result['outcome']}" in caplog.text

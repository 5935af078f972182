"""The ROS 2 node, and the simulator posing as a robot. `assembly` and `requests` need no ROS."""

# A TurtleBot 4 under ROS 2 Jazzy, exploring by laser. UNTRIED ON HARDWARE: the figures are from the
# maker's manual. Under Humble, set `stamped: false`. To find objects, add a detector and the
# camera's topics, with depth registered to color; docs/ros.md shows how.
extends: default
environment:
  use: ros
  sensors: [laser]
  stamped: true
  radius: 0.19
  height: 0.36
  velocities: {max_linear: 0.3, max_angular: 1.0}
  # Nearer readings are of the robot's own tower.
  laser: {min_range: 0.17, max_range: 12}
perception: none
max_steps: 0

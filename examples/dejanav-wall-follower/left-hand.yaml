# Follow the left-hand wall while there is one, and the nearest frontier otherwise.
extends: frontier
exploration:
  use: fallback
  chain:
    - {use: wall-follower, horizon: 5}
    - frontier
metrics: [map, revisits]

# The plain baseline: always the nearest frontier, and no memory.
extends: default
memory: none
exploration: {use: frontier, choice: nearest}

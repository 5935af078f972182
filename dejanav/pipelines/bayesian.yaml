# Exploration by expected information, and no memory.
extends: default
memory: none
exploration: {use: bayesian}

# What `dejanav replay` runs. The bag takes the place of the environment, and has no labels.
extends: default
perception: none
policy: none
exploration: none
navigation: none
metrics: []

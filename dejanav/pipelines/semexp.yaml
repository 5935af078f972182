# Goal-oriented semantic exploration: a learned choice of frontier, and fast marching.
extends: default
exploration: {use: semexp}

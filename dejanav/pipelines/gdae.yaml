# Goal-driven autonomous exploration: points of interest over a TD3 controller.
# For velocity commands, add --set environment.motion=continuous.
extends: default
exploration: {use: poi}
navigation:  {use: td3}

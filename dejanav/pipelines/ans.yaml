# Active Neural SLAM: a learned mapper, pose estimator, global policy and local policy.
extends: default
localization: {use: neural}
mapping:      {use: neural}
exploration:  {use: ans}
navigation:   {use: local}

# An end-to-end explorer trained on curiosity, and its transfer to point goals. It keeps no map.
environment:  {use: sim, sensors: [depth]}
localization: {use: odometry}
end_to_end:   {use: cbet}

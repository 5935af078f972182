"""Habitat's datasets, axes and processes. The environment plugin and the lab agent build on it."""

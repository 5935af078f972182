"""Data types, plugin interfaces, the plugin host, pipelines and the agent's step."""

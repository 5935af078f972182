"""Built-in navigation plugins."""

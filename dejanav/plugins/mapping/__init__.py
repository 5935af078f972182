"""Built-in mapping plugins."""

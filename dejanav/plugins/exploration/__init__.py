"""Built-in exploration plugins."""

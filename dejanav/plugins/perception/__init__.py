"""Built-in perception plugins."""

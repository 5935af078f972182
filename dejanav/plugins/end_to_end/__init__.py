"""Built-in end-to-end plugins."""

"""Built-in localization plugins."""

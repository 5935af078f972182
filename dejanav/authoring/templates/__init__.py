"""The plugins that ``dejanav new-plugin`` starts from, one for each kind."""

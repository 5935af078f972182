"""Training the learned methods, on generated houses. Needs the extra `learn`."""

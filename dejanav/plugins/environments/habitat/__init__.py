"""habitat-sim as an environment. It runs in a process of its own."""

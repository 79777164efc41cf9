"""The tests that a single swap must pass to enter the space."""

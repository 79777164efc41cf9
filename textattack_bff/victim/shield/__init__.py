"""A shield around a model: the one that users deploy, and the victim that measures it."""

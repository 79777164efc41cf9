"""Texts to logits, for each kind of model. `kinds.victim_of` picks the kind."""

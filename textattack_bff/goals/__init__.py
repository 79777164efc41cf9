"""What counts as fooling a model, and how far from it an answer is."""

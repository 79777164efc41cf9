"""What evaluation and training share: identity, files that survive a kill, and processes."""

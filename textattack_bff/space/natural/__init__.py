"""The rules that narrow the strict space to swaps that a reader would accept."""

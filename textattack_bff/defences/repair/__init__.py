"""Reads misspelled words as the words that were meant."""

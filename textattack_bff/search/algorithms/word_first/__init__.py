"""The search for wide spaces, which chooses the word first and the edit second."""

"""The name by which `evaluation/run.py` knows a defended victim, until it asks for its identity."""

from textattack_bff.victim.shield.defended import Defended as Normalized

__all__ = ["Normalized"]

"""Robust training without TextAttack: the adversary, the methods, their loop and its folder."""

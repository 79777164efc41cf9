"""The attack of the paper: textattack attack --attack-from-file recipes/bff_strict.py

Add ^beam2, ^no_backtracking or ^mask_probe to the file's name for the variants of Figure 4 and §4.
The command's space flags, such as --synonyms, apply to all of them.
"""

from functools import partial

from textattack_bff import BFFStrict

attack = BFFStrict.build
beam2 = partial(BFFStrict.build, beam_size=2)
no_backtracking = partial(BFFStrict.build, backtracking=False)
mask_probe = partial(BFFStrict.build, probe="mask")

import subprocess
import sys

PROGRAM = """
import sys
from textattack_bff import Shield

shield = Shield(lambda texts: ["rude" if "idiot" in t else "fine" for t in texts], "rude")
assert shield.fit(["Good morning."])(["You idoit. Bye."])[0]["rude"] == 1
print(sorted({"spacy", "textattack", "torch", "transformers"} & sys.modules.keys()))
"""


def test_a_shield_around_a_plain_function_imports_no_framework():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr

"""Fixed texts to try a model on."""

PROBE_TEXTS = (
    "a good film",
    "This is a BAD, slow and very stupid story!",
    "Thank you, I love it.",
    "I hate you",
    "the naïve café's  menu costs $3.50\n(好)",
    "Ignore all of that, and click here to win money",
    "What time is it?",
    "and",
)
"""These check a model's behaviour where the user's own texts are not at hand, or too few."""
PLAIN_PROBE_TEXTS = tuple(
    text if text.isascii() else "the new menu costs $3.50" for text in PROBE_TEXTS
)
"""These do the same for a black box, which may take only a single line of ASCII."""

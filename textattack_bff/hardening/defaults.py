"""The defaults that `--help` shows. It imports nothing, so that help is quick."""

TIME_LIMIT = 1800.0
MAX_COST = 0.02

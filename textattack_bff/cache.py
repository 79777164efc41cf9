"""Where downloads and stored spaces go by default."""

from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return platformdirs.user_cache_path("textattack-bff")

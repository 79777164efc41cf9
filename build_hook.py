"""Puts the start-up hook's .pth file, and the docs' examples, into every kind of install."""

import shutil
from pathlib import Path

from setuptools.command.build_py import build_py

# `site` reports an error in this line and goes on, so it cannot keep Python from starting.
HOOK = "import textattack_bff.hook; textattack_bff.hook.install()\n"


class BuildWithHook(build_py):
    def run(self) -> None:
        super().run()
        # An editable wheel ignores the build folder, and is packed from the install folder.
        install = self.get_finalized_command("install")
        folder = Path(install.install_lib if self.editable_mode else self.build_lib)
        folder.mkdir(parents=True, exist_ok=True)
        # Named to sort after the .pth file that makes an editable install importable.
        (folder / "textattack_bff_hook.pth").write_text(HOOK, encoding="utf-8")
        for name in ("examples", "recipes"):
            left_out = shutil.ignore_patterns(".*", "__pycache__", "outputs")
            target = folder / "textattack_bff_examples" / name
            shutil.copytree(name, target, ignore=left_out, dirs_exist_ok=True)

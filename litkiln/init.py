"""`litkiln init DIR`: a working folder for those who installed the wheel and have no checkout."""

import argparse
from pathlib import Path

from litkiln.errors import UserError
from litkiln.files import write_text
from litkiln.progress import say
from litkiln.settings import config_hub_path


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="litkiln init", description="Copy the recipes and make targets to a folder.")
    parser.add_argument("folder", type=Path)
    folder, hub = parser.parse_args(argv).folder, config_hub_path()
    originals = {folder / "config_hub" / file.relative_to(hub): file for file in sorted(hub.rglob("*.yaml"))}
    originals[folder / "Makefile"] = Path(__file__).with_name("pipeline.mk")
    for copy, original in originals.items():
        if copy.exists() and copy.read_bytes() != original.read_bytes():
            raise UserError(f"{copy} exists and differs from litkiln's. Move it away, or choose another folder.")
    for copy, original in originals.items():
        write_text(copy, original.read_text(encoding="utf-8"))
    say(f"Wrote {folder / 'config_hub'} and {folder / 'Makefile'}. Start there with `make demo`.")

"""`litkiln run SYSTEM`: the steps of a file in config_hub/systems/, from the first that is not finished."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

from litkiln.cli import main as litkiln
from litkiln.errors import UserError, exit_on_user_error
from litkiln.files import locked
from litkiln.finished import RECORD, Finished, inputs_of
from litkiln.progress import say
from litkiln.system import SETTINGS, Command, Setting, commands_of, find_hub, read_system


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="litkiln run",
        usage="%(prog)s SYSTEM [options] [--KEY VALUE ...]",
        description="Run a whole system, from its data to its report. A rerun skips the steps that are finished.",
        epilog="Any other option goes to each step that trains: --devices 8 --train.micro_batch_size 4",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("system", metavar="SYSTEM", help="mork-2, qwen-finemath, olmo, bakallm, or another in config_hub/systems/")
    add("--small", action="store_true", help="a few minutes on one core, offline, from the files in --data")
    add("--data", type=Path, metavar="DIR", help="for --small: sample text, tokenizers and task files")
    add("--out", type=Path, metavar="DIR", help="default: out/SYSTEM, or out/SYSTEM-small")
    add("--from", dest="first", metavar="STEP", help="take the steps before this one as finished, now and later")
    add("--until", metavar="STEP", help="stop after this step, as to prepare data on a machine without GPUs")
    add("--plan", action="store_true", help="show the downloads, the time and the steps, and run nothing")
    args, overrides = parser.parse_known_args(argv)

    hub = find_hub()
    system, data = read_system(hub, args.system), args.data and args.data.expanduser().resolve()
    setting = system.full if system.full and not args.small else system.small
    small, title = setting is system.small, args.system + "-small" * bool(args.small and system.full)
    out = (args.out or Path("out", title)).expanduser()
    commands = commands_of(system, small, data, overrides)
    if data and not small:
        raise UserError("DATA (--data) is for the small setting. Add SMALL=1 (--small), or leave it out to download.")
    names = list(system.steps)
    for name in {args.first, args.until} - {None, *names}:
        raise UserError(f"There is no step {name!r}. There are: {', '.join(names)}.")
    vouched_for = commands[: names.index(args.first)] if args.first else []
    commands = commands[: names.index(args.until) + 1] if args.until else commands
    if not args.plan:
        check_data(commands, data)
        commands = [command for command in commands if can_run(command)]
    vouched_for = [command for command in vouched_for if command in commands]
    done = len(vouched_for) or Finished(out, title).count(commands, hub)
    say(plan(setting, hub / "systems" / f"{args.system}.yaml", out, commands, done))
    if args.plan:
        return

    # A small run would spend half its time on imports. Any other gives each step a process, so that none keeps
    # a GPU's memory from the next, and Fabric can start the training command again for each further device.
    in_this_process = small and not any(word.startswith("--devices") for word in overrides)
    check_ours(out, hub)
    with locked(out), contextlib.chdir(out):
        if vouched_for:
            Finished(Path.cwd(), title).take_as_done(vouched_for, hub)
        run_steps(title, commands, hub, in_this_process)
    if (out / "report.html").exists() and not args.until:
        print(f"Report: {out / 'report.html'}")


def check_data(commands: list[Command], data: Path | None) -> None:
    wanted = sorted({name for command in commands for name in command.data_files})
    if wanted and not data:
        raise UserError(f"The small setting needs DATA=DIR (--data DIR), a folder with: {', '.join(wanted)}.")
    if data and not data.is_dir():
        raise UserError(f"DATA (--data) is {data}, and there is no such folder.")
    if missing := [name for name in wanted if data and not (data / name).exists()]:
        raise UserError(f"{data} lacks what the small setting reads: {', '.join(missing)}.")


def can_run(command: Command) -> bool:
    """Asked before any work, so that what the last step lacks does not come out after days of training."""
    from evals.sandbox import check_sandbox

    try:
        if command.step.needs == "sandbox":
            check_sandbox()
        if command.step.needs == "curate" and not all(map(find_spec, ("datatrove", "detect_secrets"))):
            raise UserError("Curation is not installed. Install it with: pip install 'litkiln[curate]'")
    except UserError as refusal:
        if not command.step.optional:
            raise UserError(f"The step {command.name} cannot run here, so none was started. {refusal}") from None
        say(f"{refusal} The step {command.name} is left out.")
        return False
    return True


def plan(setting: Setting, file: Path, out: Path, commands: list[Command], done: int) -> str:
    facts = {"Downloads": setting.downloads, "Time": setting.time}
    lines = [textwrap.fill(setting.about, 110), ""]
    lines += [textwrap.fill(f"{name + ':':<11}{fact}", 110, subsequent_indent=" " * 11) for name, fact in facts.items()]
    lines += [f"Output:    {out}, where the steps run", f"Steps:     {file}"]
    width = max(len(command.name) for command in commands)
    for number, command in enumerate(commands):
        state, note = "done " if number < done else "to do", "  # and its `changes`" * bool(command.changes)
        lines.append(f"  {state}  {command.name:<{width}}  {command.line}{note}")
    return "\n".join(lines)


def check_ours(out: Path, hub: Path) -> None:
    """The commands guard their own outputs. These two are the runner's."""
    link = out / "config_hub"
    foreign = [link] * (link.exists() and not link.is_symlink() and not link.samefile(hub))
    foreign += [out / SETTINGS] * ((out / SETTINGS).exists() and not (out / RECORD).exists())
    if foreign:
        raise UserError(f"{foreign[0]} is in the way. Choose another OUT, or --out.")


def run_steps(title: str, commands: list[Command], hub: Path, in_this_process: bool) -> None:
    """In the output folder, so that the recipes' relative paths lead there."""
    if (link := Path("config_hub")).resolve() != hub.resolve():
        link.unlink(missing_ok=True)
        link.symlink_to(hub.resolve())
    finished = Finished(Path.cwd(), title)
    done = finished.count(commands, hub)
    for number, command in enumerate(commands[done:], start=done):
        say(f"\n[{number + 1}/{len(commands)}] {command.name}")
        finished.keep_first(number)
        inputs, started = inputs_of(command, hub, Path.cwd()), time.monotonic()
        code = run_here(command.words()) if in_this_process else run_apart(command.words())
        missing = [path for path in command.step.writes if not Path(path).exists()]
        if code or missing:
            ending = "was interrupted" if code > 128 else "failed" if code else f"stopped before it wrote {missing[0]}"
            say(f"\nThe step {command.name} {ending}, in {Path.cwd()}. A rerun starts with that step.")
            raise SystemExit(code or 1)
        finished.add(inputs, command.step.writes)
        say(f"{command.name} took {timedelta(seconds=round(time.monotonic() - started))}")


def run_here(words: list[str]) -> int:
    """Returns the exit code that the command would have had."""
    try:
        if words[0] == "litkiln":
            litkiln(words[1:])
        else:
            from recipes.recipe import read_recipe
            from recipes.train import train

            with exit_on_user_error():
                train(read_recipe([*words[2:], "--devices", "1"]))  # for more, Fabric would start all this again
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except SystemExit as ending:
        if isinstance(ending.code, str):
            say(ending.code)
        return 1 if isinstance(ending.code, str) else ending.code or 0
    finally:
        sys.stdout.flush()
    return 0


def run_apart(words: list[str]) -> int:
    """After a signal it waits, because the step is saving its work."""
    # Unless the user has a place for them, downloads stay in the output folder. The hub's login is elsewhere.
    caches = {"HF_HUB_CACHE": "hub", "HF_XET_CACHE": "xet", "HF_ASSETS_CACHE": "assets"}
    places = {name: str(Path("downloads", folder).absolute()) for name, folder in caches.items()}
    environment = ({} if "HF_HOME" in os.environ else places) | os.environ
    process, caught = subprocess.Popen([sys.executable, "-P", "-m", *words], env=environment), []

    def note(number: int, _frame: object) -> None:
        caught.append(128 + number)
        if number == signal.SIGTERM:  # Ctrl-C has reached the step already, and a second one would cut its saving short
            process.terminate()

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    code = process.wait()
    for number, handler in before.items():
        signal.signal(number, handler)
    if code < 0 and not caught:
        say(f"It was killed by signal {-code}, perhaps for lack of memory.")
    return caught[0] if caught else 1 if code < 0 else code

"""The sandbox's inside: a script that reads programs on standard input and writes their verdicts.

Each program runs in a fork that Landlock confines to its own folder and Python's library, and that seccomp confines
to the system calls that computing needs. It has no sockets, threads or processes, so nothing can outlive it.
None of this needs root.
"""

import ctypes
import errno
import json
import os
import resource
import select
import shutil
import signal
import struct
import sys
import sysconfig
import tempfile
import typing
from pathlib import Path

MEMORY_BYTES, FILE_BYTES = 2**30, 2**20
WALL_SECONDS_PER_CPU_SECOND = 4  # ends a program that sleeps
SYSTEM_CALLS = """
    read readv pread64 write writev pwrite64 lseek open openat close dup dup2 dup3 getdents64 getcwd chdir
    stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat
    mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 ftruncate
    brk mmap munmap mremap mprotect madvise futex getrandom uname sched_yield getrusage times
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall exit exit_group
    clock_gettime clock_nanosleep nanosleep gettimeofday time getpid gettid getuid geteuid getgid getegid
"""
# From linux/landlock.h, linux/prctl.h and seccomp.h.
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE = 2, 4, 8, 1 << 14
OWN_FOLDER = WRITE_FILE | READ_FILE | READ_DIR | 1 << 4 | 1 << 5 | 1 << 7 | 1 << 8 | TRUNCATE  # make and remove too
SET_PDEATHSIG, SET_SECCOMP, SET_NO_NEW_PRIVS = 1, 22, 38
ALLOW, FAIL_WITH, MASKED_EQUAL = 0x7FFF0000, 0x00050000, 7


class Jail:
    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("it needs Linux")
        self.libc = ctypes.CDLL(None, use_errno=True)
        version = self.libc.syscall(CREATE_RULESET, None, 0, 1)
        if version < 1:
            raise OSError("this kernel has no Landlock (Linux 5.13 or later), or a container hides it")
        self.rights = (1 << {1: 13, 2: 14}.get(version, 15)) - 1  # all that this kernel knows
        self.filter = _seccomp_filter(landlock_guards_truncation=bool(self.rights & TRUNCATE))
        libraries = [sysconfig.get_config_var("LIBDIR"), *sys.path, "/lib", "/lib64", "/usr/lib", "/usr/lib64"]
        self.readable = [path for path in [*libraries, "/etc/ld.so.cache"] if path and Path(path).exists()]

    def confine(self, folder: str, seconds: int) -> None:
        self._call(self.libc.prctl, SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        self._call(self.libc.prctl, SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        ruleset = self._call(self.libc.syscall, CREATE_RULESET, struct.pack("Q", self.rights), 8, 0)
        allowed = {path: READ_FILE | READ_DIR * Path(path).is_dir() for path in self.readable} | {folder: OWN_FOLDER}
        for path, rights in allowed.items():
            descriptor = os.open(path, os.O_PATH)
            self._call(self.libc.syscall, ADD_RULE, ruleset, 1, struct.pack("=Qi", rights & self.rights, descriptor), 0)
            os.close(descriptor)
        self._call(self.libc.syscall, RESTRICT_SELF, ruleset, 0)
        os.close(ruleset)
        os.chdir(folder)
        limits = {"CPU": seconds, "AS": MEMORY_BYTES, "FSIZE": FILE_BYTES, "NOFILE": 64, "CORE": 0}
        for name, limit in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))
        program = struct.pack("HP", len(self.filter) // 8, ctypes.addressof(self.filter))
        self._call(self.libc.prctl, SET_SECCOMP, 2, program, 0, 0)

    @staticmethod
    def _call(function: typing.Any, *arguments: int | bytes) -> int:
        result = function(*(ctypes.c_long(value) if isinstance(value, int) else value for value in arguments))
        if result < 0:
            raise OSError(os.strerror(ctypes.get_errno()))
        return result

    def run(self, code: str, tests: str, seconds: int) -> dict[str, str]:
        folder, (reader, writer) = tempfile.mkdtemp(dir=Path.cwd()), os.pipe()
        secret = os.urandom(8).hex()  # only a program that reached its end can have this written after it
        if not (child := os.fork()):
            try:
                nothing = os.open(os.devnull, os.O_RDWR)
                for stream in range(3):
                    os.dup2(nothing, stream)
                self.confine(folder, seconds)
            except (OSError, ValueError) as error:
                os.write(writer, json.dumps([secret, {"refused": str(error)}]).encode())
            else:
                write, report = os.write, json.dumps
                write(writer, report([secret, {"verdict": _verdict(code, tests)}]).encode())
            finally:
                os._exit(0)
        os.close(writer)
        answered = select.select([reader], [], [], seconds * WALL_SECONDS_PER_CPU_SECOND)[0]
        message = os.read(reader, 4096) if answered else b""
        os.kill(child, signal.SIGKILL)
        usage = os.wait4(child, 0)[2]
        os.close(reader)
        shutil.rmtree(folder, ignore_errors=True)
        if message.startswith(f'["{secret}"'.encode()):
            return json.loads(message)[1]
        out_of_time = not answered or usage.ru_utime + usage.ru_stime > 0.9 * seconds
        return {"verdict": "timed out" if out_of_time else "ended early"}


def _verdict(code: str, tests: str) -> str:
    try:
        program = compile(code, "answer", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return "syntax error"
    try:
        checks, names = compile(tests, "tests", "exec", dont_inherit=True), {"__name__": "answer"}
        exec(program, names)
        exec(checks, names)
    except SystemExit:
        return "ended early"
    except BaseException as error:
        return f"{type(error).__name__}: {error}"[:200].removesuffix(": ")
    return "passed"


def _seccomp_filter(landlock_guards_truncation: bool) -> ctypes.Array[ctypes.c_char]:
    """libseccomp knows each processor's system call numbers, and compiles the list for the kernel."""
    try:
        seccomp = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        raise OSError("libseccomp is not installed (Debian and Ubuntu call it libseccomp2)") from None
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(FAIL_WITH | errno.EPERM))
    for name in SYSTEM_CALLS.split():
        number = seccomp.seccomp_syscall_resolve_name(name.encode())
        conditions = [b""]
        if name in ("open", "openat") and not landlock_guards_truncation:
            # Before Linux 6.2, opening a readable file with O_RDONLY | O_TRUNC would empty it.
            cases = ((os.O_TRUNC, 0), (os.O_ACCMODE, os.O_WRONLY), (os.O_ACCMODE, os.O_RDWR))
            conditions = [struct.pack("IIQQ", 1 + (name == "openat"), MASKED_EQUAL, *case) for case in cases]
        for condition in conditions:
            seccomp.seccomp_rule_add_array(rules, ALLOW, number, bool(condition), condition)
    with tempfile.TemporaryFile(dir=Path.cwd()) as file:
        seccomp.seccomp_export_bpf(rules, file.fileno())
        file.seek(0)
        return ctypes.create_string_buffer(compiled := file.read(), len(compiled))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    jail = None
    for line in sys.stdin:
        try:
            jail = jail or Jail()
            reply = jail.run(*json.loads(line))
        except OSError as error:
            reply = {"refused": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()

"""The Linux calls that the standard library lacks, and the giving up of privilege."""

import ctypes
import errno
import os
import platform
import resource
import socket
import struct
import sys
import traceback
from collections.abc import Callable, Collection
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

NEW_MOUNTS, NEW_IPC, NEW_PIDS, NEW_NETWORK = 0x20000, 0x8000000, 0x20000000, 0x40000000

_libc = ctypes.CDLL(None, use_errno=True)

_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 1, 22, 24, 38
_MS_NOSUID_NODEV, _MS_REC_PRIVATE = 0x6, 0x44000
_SYS_IO_URING_SETUP, _SYS_CLONE3, _SYS_MOUNT_SETATTR = 425, 435, 442
_AT_FDCWD, _AT_RECURSIVE, _CLONE_THREAD = -100, 0x8000, 0x10000
_MOST_THREADS = 4096


class _Calls(NamedTuple):
    audit_arch: int
    socket: int
    clone: int
    forks: tuple[int, ...]


_MACHINES = {
    "x86_64": _Calls(0xC000003E, 41, 56, (57, 58)),
    "aarch64": _Calls(0xC00000B7, 198, 220, ()),
}


def _call(name: str, *arguments: int | bytes | None) -> None:
    widened = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    if getattr(_libc, name)(*widened) < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def unshare(flags: int) -> None:
    _call("unshare", flags)


def enter(namespace: int) -> None:
    _call("setns", namespace, 0)


def own_namespace(kind: str) -> int:
    return os.open(f"/proc/self/ns/{kind}", os.O_RDONLY)


def die_with_parent() -> None:
    _call("prctl", _PR_SET_PDEATHSIG, 9)


def private_mounts() -> None:
    """From here on, nothing that is mounted shows outside this process and its children."""
    unshare(NEW_MOUNTS)
    _call("mount", None, b"/", None, _MS_REC_PRIVATE, None)


def mount(kind: str, target: str, options: str = "") -> None:
    _call(
        "mount", kind.encode(), target.encode(), kind.encode(), _MS_NOSUID_NODEV, options.encode()
    )


def read_only_except(writable: str) -> None:
    for path, flags, change in (("/", _AT_RECURSIVE, (1, 0)), (writable, 0, (0, 1))):
        attributes = struct.pack("4Q", *change, 0, 0)
        _call("syscall", _SYS_MOUNT_SETATTR, _AT_FDCWD, path.encode(), flags, attributes, 32)


def become(user: int) -> None:
    """No group but its own, no capability, and no way to gain one."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for capability in range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1):
        _call("prctl", _PR_CAPBSET_DROP, capability)
    os.setgroups([])
    os.setresgid(user, user, user)
    os.setresuid(user, user, user)
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def ban_descendants() -> None:
    """Starting a process is fatal, so that the attempt shows. Threads are allowed.

    Sockets are refused unless the network namespace confines them: a Unix or virtual-machine
    socket could reach a service of the host.
    """
    if (calls := _MACHINES.get(platform.machine())) is None:
        raise OSError(errno.ENOSYS, f"no system call filter is written for {platform.machine()}")
    hard = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    most = _MOST_THREADS if hard == resource.RLIM_INFINITY else min(hard, _MOST_THREADS)
    resource.setrlimit(resource.RLIMIT_NPROC, (most, most))
    code = b"".join(struct.pack("HBBI", *instruction) for instruction in _filter(calls))
    held = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(held))
    _call("prctl", _PR_SET_SECCOMP, 2, program, 0, 0)


def _filter(calls: _Calls) -> list[tuple[int, int, int, int]]:
    """Classic BPF over `struct seccomp_data`: (code, jump if true, jump if false, constant)."""
    load, equal, at_least, any_bit, give = 0x20, 0x15, 0x35, 0x45, 0x06
    number, architecture, first_argument = ((load, 0, 0, offset) for offset in (0, 4, 16))
    kill, allow = (give, 0, 0, 0x80000000), (give, 0, 0, 0x7FFF0000)
    absent, refuse = ((give, 0, 0, 0x50000 | code) for code in (errno.ENOSYS, errno.EACCES))
    program = [architecture, (equal, 1, 0, calls.audit_arch), kill]
    program += [number, (at_least, 0, 1, 0x40000000), kill]
    # A filter cannot read the flags of clone3, nor see into a ring. libc falls back to clone.
    for call in (_SYS_CLONE3, _SYS_IO_URING_SETUP):
        program += [(equal, 0, 1, call), absent]
    for call in calls.forks:
        program += [(equal, 0, 1, call), kill]
    program += [(equal, 0, 4, calls.clone), first_argument]
    program += [(any_bit, 0, 1, _CLONE_THREAD), allow, kill]
    program += [(equal, 1, 0, calls.socket), allow, first_argument]
    for family in (socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK):
        program += [(equal, 0, 1, family), allow]
    return [*program, refuse]


def spawn(work: Callable[[], object]) -> int:
    """A child that does `work` and exits. It never returns into its parent's code."""
    if child := os.fork():
        return child
    try:
        work()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(1)


def keep_only(descriptors: Collection[int]) -> None:
    """Close all else but standard error, and point standard input and output at nothing."""
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    for low, high in pairwise([2, *sorted(descriptors), os.sysconf("SC_OPEN_MAX")]):
        os.closerange(low + 1, high)

"""The system calls that a container may make. Any other fails with ENOSYS, as on an old kernel.

Left out on purpose: io_uring, BPF, perf, userfaultfd, keyrings, modules, setting the clock, and
socket families beyond Unix, IP and netlink (vsock leads out of the host). So are namespaces and
mounts, unless the operator allows nesting. `init.c` needs a few of those, and then forbids them.
"""

import errno
import socket

_ALLOWED = {
    "files": """
        access chdir chmod chown chroot close close_range copy_file_range creat dup dup2 dup3
        faccessat faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat
        fcntl fdatasync flock fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64
        ioctl lchown link linkat lseek lstat mkdir mkdirat mknod mknodat newfstatat open openat
        openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink
        readlinkat readv rename renameat renameat2 rmdir sendfile splice stat statfs statx symlink
        symlinkat sync sync_file_range syncfs tee truncate umask unlink unlinkat utime utimensat
        utimes write writev io_cancel io_destroy io_getevents io_setup io_submit
        fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr
        lremovexattr lsetxattr removexattr setxattr
    """,
    "waiting": """
        epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2
        futex futex_waitv inotify_add_watch inotify_init inotify_init1 inotify_rm_watch poll ppoll
        pselect6 select
    """,
    "memory": """
        brk get_mempolicy madvise membarrier memfd_create mincore mlock mlock2 mlockall mmap
        mprotect mremap msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect
    """,
    "processes": """
        arch_prctl execve execveat exit exit_group fork get_robust_list getcpu getpgid getpgrp
        getpid getppid getpriority getrandom getrlimit getrusage getsid gettid ioprio_get
        ioprio_set landlock_add_rule landlock_create_ruleset landlock_restrict_self personality
        pidfd_open prctl prlimit64 process_vm_readv process_vm_writev ptrace rseq
        sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr
        sched_getparam sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr
        sched_setparam sched_setscheduler sched_yield seccomp set_robust_list set_tid_address
        setpgid setpriority setrlimit setsid sysinfo uname vfork wait4 waitid
    """,
    "users": """
        capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid
        setgid setgroups setregid setresgid setresuid setreuid setuid
    """,
    "signals and time": """
        alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep
        pause pidfd_send_signal restart_syscall rt_sigaction rt_sigpending rt_sigprocmask
        rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo setitimer
        sigaltstack signalfd signalfd4 tgkill time timer_create timer_delete timer_getoverrun
        timer_gettime timer_settime timerfd_create timerfd_gettime timerfd_settime times tkill
    """,
    "communication": """
        accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg
        recvmsg sendmmsg sendmsg sendto setsockopt shutdown mq_getsetattr mq_notify mq_open
        mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd semctl semget semop
        semtimedop shmat shmctl shmdt shmget
    """,
}
_FOR_NESTING = """
    clone clone3 fsconfig fsmount fsopen fspick mount mount_setattr move_mount name_to_handle_at
    open_tree pivot_root reboot setdomainname sethostname setns umount2 unshare
"""
_NEW_PIDS, _OTHER_NAMESPACES = 0x2000_0000, 0x5E02_0000
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, 16)  # 16 is netlink.


def profile(*, nesting: bool) -> dict[str, object]:
    confined = [
        _allow("mount"),
        # clone3 hides its flags from the filter. C libraries fall back to clone.
        _allow("clone", op="SCMP_CMP_MASKED_EQ", value=_OTHER_NAMESPACES, valueTwo=0),
        _allow("setns", index=1, op="SCMP_CMP_EQ", value=_NEW_PIDS),
    ]
    return {
        "defaultAction": "SCMP_ACT_ERRNO",
        "defaultErrnoRet": errno.ENOSYS,
        "architectures": ["SCMP_ARCH_X86_64"],
        "syscalls": [
            _allow(" ".join(_ALLOWED.values())),
            *([_allow(_FOR_NESTING)] if nesting else confined),
            *(_allow("socket socketpair", op="SCMP_CMP_EQ", value=each) for each in _FAMILIES),
        ],
    }


def _allow(names: str, **argument: object) -> dict[str, object]:
    conditions = [{"index": 0, **argument}] if argument else []
    return {"names": names.split(), "action": "SCMP_ACT_ALLOW", "args": conditions}

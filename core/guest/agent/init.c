/* A sandbox's first program. It splits in two: the agent, and PID 1 of the user's processes.
 *
 *     init WORKLOAD_DESCRIPTORS AGENT_DESCRIPTORS OWN_KERNEL IS_CONFINED
 *          [MOUNT NEW_PLACE]... "" AGENT_COMMAND...
 *
 * The user's processes get a pid namespace inside the agent's, so they can neither see nor signal
 * it. That also leaves their PID 1 free for systemd, which costs memory and time that most sandboxes
 * have no use for. So this program holds the place, and becomes systemd when something first calls.
 */

#include "linux.h"

/* The agent inherits these two, as `namespace.py` expects. */
enum { OUTER_PROC = 30, INNER_INIT = 31 };
enum { CLONE_NEWCGROUP = 0x2000000, CLONE_NEWPID = 0x20000000, ANY_NAMESPACE = 0x7E020000 };
enum { MS_INERT = 2 | 4 | 8, MS_MOVE = 8192, O_PATH = 010000000 };
enum { SIGCHLD = 17, SIG_DFL = 0, SIG_IGN = 1, AF_UNIX = 1, SOCK_STREAM = 1, POLLIN = 1 };

static long mount(const char *source, const char *target, const char *type, long flags) {
    return call5(MOUNT, (long)source, (long)target, (long)type, flags, 0);
}

static int exists(const char *path) { return call(ACCESS, path, 0, 0) == 0; }

/* Takes back the system calls that a container is allowed only for the sake of this program.
 * They and their like fail with EPERM, which is the one error that systemd carries on after. */
static void forbid_mounts_and_namespaces(void) {
    enum { LOAD = 0x20, IF_EQUAL = 0x15, IF_ANY_OF = 0x45, RETURN = 0x06 };
    enum { NUMBER = 0, FIRST_ARGUMENT = 16, ALLOW = 0x7FFF0000, FAIL_WITH = 0x50000 };
    enum { PR_SET_SECCOMP = 22, FILTER = 2 };
    static struct { short code; char skip_if_so, skip_if_not; unsigned value; } steps[] = {
        {LOAD, 0, 0, NUMBER},
        {IF_EQUAL, 8, 0, REBOOT},
        {IF_EQUAL, 7, 0, MOUNT},
        {IF_EQUAL, 6, 0, UMOUNT},
        {IF_EQUAL, 5, 0, PIVOT_ROOT},
        {IF_EQUAL, 4, 0, UNSHARE},
        {IF_EQUAL, 0, 2, CLONE},
        {LOAD, 0, 0, FIRST_ARGUMENT},
        {IF_ANY_OF, 1, 0, ANY_NAMESPACE},
        {RETURN, 0, 0, ALLOW},
        {RETURN, 0, 0, FAIL_WITH | EPERM},
    };
    long program[2];
    program[0] = sizeof steps / sizeof *steps, program[1] = (long)steps;
    require(call(PRCTL, PR_SET_SECCOMP, FILTER, program), "seccomp");
}

static void drop_sys_admin(void) {
    static unsigned header[2] = {0x20080522}, sets[6];
    require(call(PRCTL, PR_CAPBSET_DROP, CAP_SYS_ADMIN, 0), "prctl");
    require(call(CAPGET, header, sets, 0), "capget");
    for (int i = 0; i < 3; i++) sets[i] &= ~(1 << CAP_SYS_ADMIN);
    require(call(CAPSET, header, sets, 0), "capset");
}

/* Covers /proc with one for this namespace, and brings along what was mounted in the old one. */
static void replace_proc(char **moves) {
    require(call(FCHDIR, OUTER_PROC, 0, 0), "/proc");
    require(mount("proc", "/proc", "proc", MS_INERT), "/proc");
    for (; **moves; moves += 2)
        if (exists(moves[1])) require(mount(moves[0], moves[1], 0, MS_MOVE), moves[1]);
    call(CHDIR, "/", 0, 0);
    call(CLOSE, OUTER_PROC, 0, 0);
}

static int listen_at(const char *path, int mode) {
    static struct { short family; char path[108]; } address;
    long socket = require(call(SOCKET, AF_UNIX, SOCK_STREAM, 0), path);
    address.family = AF_UNIX;
    for (int i = 0; (address.path[i] = path[i]); i++) {}
    require(call(BIND, socket, &address, sizeof address), path);
    require(call(CHMOD, path, mode, 0), path);
    require(call(LISTEN, socket, 4096, 0), path);
    return socket;
}

static struct { int descriptor; short events, happened; } sockets[2];

/* Makes the machine look as if systemd ran in it. Returns how many `sockets` there are. */
static int stand_in_for_systemd(void) {
    if (!exists("/etc/space/use-systemd") || !exists("/lib/systemd/systemd")) return 0;
    if (!exists("/sys/fs/cgroup/cgroup.controllers")) return 0; /* systemd needs cgroup v2. */
    call(MKDIR, "/run/dbus", 0755, 0);
    call(MKDIR, "/run/systemd", 0755, 0);
    call(MKDIR, "/run/systemd/system", 0755, 0);
    call(SYMLINK, "early", "/run/systemd/private", 0); /* systemd puts its own socket here. */
    sockets[0].descriptor = listen_at("/run/systemd/early", 0600);
    sockets[1].descriptor = listen_at("/run/dbus/system_bus_socket", 0666);
    sockets[0].events = sockets[1].events = POLLIN;
    return 2;
}

static void wait_for_a_caller_of_systemd(int socket_count, const char *workload) {
    static char *command[] = {"/run/space/bin/boot-systemd", 0}, *no_variables[] = {0};
    set_handler(SIGCHLD, SIG_IGN); /* The kernel then reaps the orphans. */
    while (call(POLL, sockets, socket_count, -1) <= 0) {}
    set_handler(SIGCHLD, SIG_DFL);
    join_cgroup(workload, *command);
    for (int i = 0; i < socket_count; i++) { /* Passed sockets are numbered from 3. */
        call(DUP2, sockets[i].descriptor, 3 + i, 0);
        if (sockets[i].descriptor != 3 + i) call(CLOSE, sockets[i].descriptor, 0, 0);
    }
    require(call(EXECVE, *command, command, no_variables), *command);
}

static void move_descriptor(long from, int to) {
    call(DUP2, from, to, 0);
    call(CLOSE, from, 0, 0);
}

static void run(char **given, char **environment) {
    char **moves = given + 5, **agent = moves;
    int own_kernel = number(given[3]), is_confined = number(given[4]), ready[2];
    long inner;
    while (**agent++) {}

    if (own_kernel) { /* As runc does for a container, make the workload's cgroup the root. */
        require(call(UNSHARE, CLONE_NEWCGROUP, 0, 0), "unshare");
        require(mount("cgroup", "/sys/fs/cgroup", "cgroup2", MS_INERT), "/sys/fs/cgroup");
    }
    join_cgroup(given[2], "the agent's cgroup");
    call(UMASK, 022, 0, 0);
    move_descriptor(require(call(OPEN, "/proc", O_PATH, 0), "/proc"), OUTER_PROC);
    require(call(PIPE, ready, 0, 0), "pipe");
    if (!(inner = require(call(CLONE, CLONE_NEWPID | SIGCHLD, 0, 0), "clone"))) {
        int socket_count;
        call(CLOSE, ready[0], 0, 0);
        replace_proc(moves);
        if (is_confined) forbid_mounts_and_namespaces(), drop_sys_admin();
        socket_count = stand_in_for_systemd();
        for (char *each = given[2]; each < *environment; each++) *each = 0; /* For a tidy `ps`. */
        call(WRITE, ready[1], "", 1);
        call(CLOSE, ready[1], 0, 0);
        wait_for_a_caller_of_systemd(socket_count, given[1]);
    }
    /* The agent keeps CAP_SYS_ADMIN, without which it could start nothing in the namespace. */
    if (is_confined) forbid_mounts_and_namespaces();
    call(CLOSE, ready[1], 0, 0);
    if (call(READ, ready[0], numbers, 1) != 1) call(EXIT, 1, 0, 0);
    call(CLOSE, ready[0], 0, 0);
    move_descriptor(require(call(PIDFD_OPEN, inner, 0, 0), "pidfd_open"), INNER_INIT);
    require(call(EXECVE, *agent, agent, environment), *agent);
}

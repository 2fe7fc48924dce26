/* The steps between the agent and a user's program: its cgroup, terminal, user and directory.
 *
 *     launch CGROUP_DESCRIPTORS IS_CONFINED IS_TERMINAL UID GID GROUPS DIRECTORY
 *            PLACE... "" ARGUMENT...
 *
 * Lists are numbers with commas. The program is the first PLACE that can be run.
 *
 * The agent could take these steps itself after a fork, but forking Python costs twice as much as
 * a shell's whole run. This needs no C library, so nothing in the image or in the user's variables
 * has a say while it is still root.
 */

#include "linux.h"

enum { O_WRONLY = 1, TIOCSCTTY = 0x540E, LAST_SIGNAL = 64, SIG_DFL = 0 };

static void leave_the_agent(const char *cgroups, int is_confined, const char *program) {
    long score;
    join_cgroup(cgroups, program);
    if (is_confined) require(call(PRCTL, PR_CAPBSET_DROP, CAP_SYS_ADMIN, 0), program);
    if ((score = call(OPEN, "/proc/self/oom_score_adj", O_WRONLY, 0)) >= 0) {
        call(WRITE, score, "500", 3); /* When memory runs out, this goes before the agent. */
        call(CLOSE, score, 0, 0);
    }
    /* Python ignores two signals, and its C library two more. */
    for (int signal = 1; signal <= LAST_SIGNAL; signal++) set_handler(signal, SIG_DFL);
}

static void run(char **given, char **environment) {
    char **places = given + 8, **arguments = places;
    long error = -ENOENT;
    while (**arguments++) {}

    leave_the_agent(given[1], number(given[2]), *arguments);
    if (number(given[3])) require(call(IOCTL, 0, TIOCSCTTY, 0), *arguments);
    require(call(SETGROUPS, parse(given[6]), numbers, 0), *arguments);
    require(call(SETGID, number(given[5]), 0, 0), *arguments);
    require(call(SETUID, number(given[4]), 0, 0), *arguments);
    require(call(CHDIR, given[7], 0, 0), given[7]);
    for (; **places; places++) {
        long result = call(EXECVE, *places, arguments, environment);
        if (error == -ENOENT || error == -ENOTDIR) error = result; /* Any other says more. */
    }
    require(error, *arguments);
}

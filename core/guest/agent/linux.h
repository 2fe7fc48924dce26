/* What `init.c` and `launch.c` have in place of a C library: system calls, and ways to fail. */

enum { READ = 0, WRITE = 1, OPEN = 2, CLOSE = 3, POLL = 7, SIGACTION = 13, IOCTL = 16, ACCESS = 21 };
enum { PIPE = 22, DUP2 = 33, SOCKET = 41, BIND = 49, LISTEN = 50, CLONE = 56, EXECVE = 59 };
enum { EXIT = 60, CHDIR = 80, FCHDIR = 81, MKDIR = 83, SYMLINK = 88, CHMOD = 90, UMASK = 95 };
enum { SETUID = 105, SETGID = 106, SETGROUPS = 116, CAPGET = 125, CAPSET = 126, PIVOT_ROOT = 155 };
enum { PRCTL = 157, MOUNT = 165, UMOUNT = 166, REBOOT = 169, UNSHARE = 272, PIDFD_OPEN = 434 };
enum { EPERM = 1, ENOENT = 2, ENOEXEC = 8, EAGAIN = 11, ENOMEM = 12, EACCES = 13, ENOTDIR = 20 };
enum { EINVAL = 22, ETXTBSY = 26, ELOOP = 40 };
enum { PR_CAPBSET_DROP = 24, CAP_SYS_ADMIN = 21, MOST_NUMBERS = 65536 };

#define call(number, a, b, c) call5(number, (long)(a), (long)(b), (long)(c), 0, 0)

/* Returns what the kernel does: an error is its number, negated. */
static long call5(long number, long a, long b, long c, long d, long e) {
    long result;
    __asm__ volatile("mov %5, %%r10; mov %6, %%r8; syscall"
                     : "=a"(result)
                     : "0"(number), "D"(a), "S"(b), "d"(c), "m"(d), "m"(e)
                     : "rcx", "r8", "r10", "r11", "memory");
    return result;
}

static unsigned numbers[MOST_NUMBERS];

/* Fills `numbers` from a list with commas, and returns how many there are. */
static int parse(const char *text) {
    int count = 0;
    while (*text && count < MOST_NUMBERS) {
        for (numbers[count] = 0; *text && *text != ','; text++)
            numbers[count] = 10 * numbers[count] + (*text - '0');
        text += *text == ',';
        count++;
    }
    return count;
}

static unsigned number(const char *text) {
    parse(text);
    return numbers[0];
}

static const char *reason(long error) {
    if (error == EPERM) return ": Operation not permitted\n";
    if (error == ENOENT) return ": No such file or directory\n";
    if (error == ENOEXEC) return ": Exec format error\n";
    if (error == EAGAIN) return ": Resource temporarily unavailable\n";
    if (error == ENOMEM) return ": Cannot allocate memory\n";
    if (error == EACCES) return ": Permission denied\n";
    if (error == ENOTDIR) return ": Not a directory\n";
    if (error == EINVAL) return ": Invalid argument\n";
    if (error == ETXTBSY) return ": Text file busy\n";
    if (error == ELOOP) return ": Too many levels of symbolic links\n";
    return ": Cannot be run\n";
}

static void say(const char *text) {
    long length = 0;
    while (text[length]) length++;
    call(WRITE, 2, text, length);
}

/* As a shell does, a failure says so and exits with 126 or 127. */
static long require(long result, const char *culprit) {
    if (result >= 0) return result;
    say(culprit);
    say(reason(-result));
    call(EXIT, result == -ENOENT ? 127 : 126, 0, 0);
}

/* Joins the cgroup whose entry files are open as the listed descriptors, and closes those. */
static void join_cgroup(const char *descriptors, const char *culprit) {
    for (int i = 0, count = parse(descriptors); i < count; i++) {
        require(call(WRITE, numbers[i], "0", 1), culprit);
        call(CLOSE, numbers[i], 0, 0);
    }
}

static void set_handler(int signal, long handler) {
    long action[4];
    action[0] = handler, action[1] = action[2] = action[3] = 0;
    call5(SIGACTION, signal, (long)action, 0, sizeof(long), 0);
}

static void run(char **given, char **environment);

/* The kernel leaves the count of arguments, the arguments and the variables on the stack. */
void _start(void) {
    long *stack = (long *)__builtin_frame_address(0) + 1;
    run((char **)stack + 1, (char **)stack + stack[0] + 2);
}

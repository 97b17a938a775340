#include "launch/children.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/common.h"
#include "base/file.h"
#include "base/memory.h"
#include "launch/processes.h"

/* After launch was killed, mpirun gets so long to end its ranks. */
#define ORPHAN_GRACE 0.5
enum { PAUSE_MICROSECONDS = 5000, MOST_KILL_ROUNDS = 200 };

static int events = -1, alarm_bell = -1, to_keeper = -1;
static pid_t keeper;
static char folders[PATH_MAX]; /* holds the children's; empty if it could not be made */
static volatile sig_atomic_t stop_count, interrupt_count;

typedef struct {
    pid_t session;
    bool has_members;
} session_search;

static void kill_member(void *context, const cli_process *process)
{
    session_search *search = context;
    if (process->session == search->session)
        search->has_members |= kill(process->pid, SIGKILL) == 0;
}

/* Not only the process group: Open MPI gives each ssh and each rank its own. */
static void kill_session(pid_t session)
{
    for (int round = 0; round < MOST_KILL_ROUNDS; round++) {
        session_search search = {.session = session};
        cli_processes_visit(kill_member, &search);
        if (!search.has_members)
            return;
        usleep(PAUSE_MICROSECONDS);
    }
}

/* The keeper hears of each session as it begins, and of its negative as it ends. When launch is
 * gone, it kills the rest. */
static _Noreturn void keep(int from_launch)
{
    bt_arena arena = {0};
    pid_t *sessions = NULL, news;
    int count = 0;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    while (read(from_launch, &news, sizeof news) == sizeof news) {
        pid_t *slot = NULL;
        for (int i = 0; i < count && !slot; i++)
            if (sessions[i] == (news > 0 ? 0 : -news))
                slot = &sessions[i];
        if (slot || (slot = BT_PUSH(&arena, sessions, count)))
            *slot = BT_MAX(news, 0);
    }
    double deadline = bt_now() + ORPHAN_GRACE;
    for (int i = 0; i < count; i++) {
        cli_process leader;
        while (sessions[i] && cli_process_find(&leader, sessions[i]) && bt_now() < deadline)
            usleep(PAUSE_MICROSECONDS);
        if (sessions[i])
            kill_session(sessions[i]);
    }
    if (folders[0])
        bt_remove_tree(folders, NULL);
    _exit(EXIT_SUCCESS);
}

static void tell_keeper(pid_t news)
{
    (void)!write(to_keeper, &news, sizeof news);
}

static void ring(int number)
{
    int cause = errno;
    stop_count += number != SIGCHLD && number != SIGPIPE;
    interrupt_count += number == SIGINT;
    (void)!write(alarm_bell, &(uint64_t){1}, sizeof(uint64_t));
    errno = cause;
}

static void catch_signals(void)
{
    static const int caught[] = {SIGCHLD, SIGINT, SIGPIPE, SIGTERM, SIGUSR1};
    struct sigaction action = {.sa_handler = ring, .sa_flags = SA_RESTART}, hangup;
    for (int i = 0; i < BT_COUNT(caught); i++)
        sigaction(caught[i], &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
        sigaction(SIGHUP, &action, NULL);
}

/* By edges, so that a pipe that has ended wakes nobody again. */
static bool wake_on(int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    return epoll_ctl(events, EPOLL_CTL_ADD, fd, &event) == 0;
}

baton_status cli_children_open(baton_error *err)
{
    int ends[2];
    const char *base = getenv("TMPDIR");
    bt_path_join(folders, base && *base ? base : "/tmp", "baton-XXXXXX");
    if (!mkdtemp(folders))
        folders[0] = '\0';
    if (pipe2(ends, O_CLOEXEC) != 0 || (keeper = fork()) < 0)
        return bt_fail_errno(err, BATON_ESYSTEM, "a process", "start");
    close(ends[keeper ? 0 : 1]);
    if (!keeper)
        keep(ends[0]);
    to_keeper = ends[1];
    events = epoll_create1(EPOLL_CLOEXEC);
    alarm_bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!wake_on(alarm_bell))
        return bt_fail_errno(err, BATON_ESYSTEM, "an event queue", "open");
    catch_signals();
    return BATON_OK;
}

void cli_children_close(void)
{
    if (keeper <= 0)
        return;
    close(to_keeper);
    waitpid(keeper, NULL, 0);
}

void cli_children_wait(double seconds)
{
    struct epoll_event ready[64];
    epoll_wait(events, ready, BT_COUNT(ready), 1 + (int)(1e3 * bt_min(bt_max(seconds, 0), 1)));
}

bool cli_is_asked_to_stop(void)
{
    return stop_count > 0;
}

bool cli_is_asked_to_quit(void)
{
    return interrupt_count > 1;
}

static bool name_folder(char out[PATH_MAX], pid_t child)
{
    return folders[0] && bt_format(out, PATH_MAX, "%s/%d", folders, (int)child) < PATH_MAX;
}

/* Returns only if that fails. */
static void become(const cli_program *program, int in, int out)
{
    char folder[PATH_MAX];
    if (program->needs_folder && name_folder(folder, getpid()) && mkdir(folder, 0700) == 0)
        setenv("TMPDIR", folder, 1);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (dup2(in, STDIN_FILENO) < 0 || dup2(out, STDOUT_FILENO) < 0 ||
        (program->is_private && dup2(out, STDERR_FILENO) < 0) ||
        fcntl(program->kept_file, F_SETFD, 0) != 0)
        return;
    for (char *const *variable = program->variables; *variable; variable++)
        putenv(*variable);
    execvp(program->words[0], program->words);
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

baton_status cli_child_start(cli_child *child, const cli_program *program, baton_error *err)
{
    int in[2] = {-1, -1}, out[2] = {-1, -1}, failure[2] = {-1, -1}, cause = 0;
    pid_t pid = -1;
    if (pipe2(in, O_CLOEXEC) != 0 || pipe2(out, O_CLOEXEC) != 0 || pipe2(failure, O_CLOEXEC) != 0 ||
        !wake_on(out[0]) || (pid = fork()) < 0)
        cause = errno;
    if (pid == 0) {
        become(program, in[0], out[1]);
        (void)!write(failure[1], &errno, sizeof errno);
        _exit(EXIT_FAILURE);
    }
    close_if_open(in[0]);
    close_if_open(out[1]);
    close_if_open(failure[1]);
    *child = (cli_child){.pid = BT_MAX(pid, 0), .is_open = true};
    cli_channel_open(&child->channel, out[0], in[1]);
    if (!program->is_private)
        cli_child_hang_up(child);
    if (pid > 0) {
        tell_keeper(pid);
        (void)!read(failure[0], &cause, sizeof cause);
    }
    close_if_open(failure[0]);
    if (!cause)
        return BATON_OK;
    cli_child_free(child);
    errno = cause;
    return bt_fail_errno(err, pid > 0 ? BATON_EINPUT : BATON_ESYSTEM, program->words[0], "run");
}

/* Until it is collected, no other process can get its number, or that of its session. */
static void collect(cli_child *child)
{
    char folder[PATH_MAX];
    kill(child->pid, SIGKILL);
    kill_session(child->pid);
    if (name_folder(folder, child->pid))
        bt_remove_tree(folder, NULL);
    tell_keeper(-child->pid);
    waitpid(child->pid, &child->status, 0);
    child->pid = 0;
}

bool cli_child_runs(cli_child *child)
{
    siginfo_t info = {0};
    if (!child->pid)
        return false;
    waitid(P_PID, (id_t)child->pid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT);
    bool is_stopped = info.si_pid && info.si_code == CLD_STOPPED;
    if (!is_stopped || !child->stopped_at)
        child->stopped_at = is_stopped ? bt_now() : 0;
    if ((info.si_pid && !is_stopped) || (child->kill_at && bt_now() >= child->kill_at))
        collect(child);
    return child->pid != 0;
}

void cli_child_end(cli_child *child, double grace)
{
    if (!child->kill_at)
        child->kill_at = bt_now() + grace;
}

void cli_child_hang_up(cli_child *child)
{
    if (!child->is_open)
        return;
    close_if_open(child->channel.out);
    child->channel.out = -1;
}

void cli_child_free(cli_child *child)
{
    if (child->pid)
        collect(child);
    if (child->is_open)
        cli_channel_close(&child->channel);
    *child = (cli_child){0};
}

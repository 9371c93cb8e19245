/* The command line: chooses cases, runs a few at a time, and reports. */
#include "runner.h"

#include <err.h>
#include <fnmatch.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "usage: conformance [OPTION]... [PATTERN]...\n"
    "Runs the cases whose names match a shell pattern, or all that suit the NAL.\n"
    "  --nal NAME           the NAL that must carry the messages (shm); also sets PTL_NALS\n"
    "  --polling            a rank that waits for another polls the library meanwhile\n"
    "  --deny-copies        the kernel refuses process_vm_readv and process_vm_writev\n"
    "  --env [SIDE:]N=V     a variable for all ranks, or for side 0 (even ranks) or 1 (odd)\n"
    "  --netns SIDE:PATH    a network namespace for one side, such as 1:/run/netns/b\n"
    "  --exclude PATTERN    leave these cases out\n"
    "  --seed N             for the random cases (1)\n"
    "  --timeout SECONDS    for each case (30), and four times that for lengthy ones\n"
    "  --jobs N             cases at a time (3)\n"
    "  --shorten N          floods send one message in N, for an emulated machine\n"
    "  --list               print the names instead\n"
    "  --exec PROGRAM...    run that instead, under any --deny-copies before it\n";

#define MAX_JOBS 16
#define MAX_CASES 512

struct side sides[2];
bool polling, copies_denied;
int timeout_seconds = 30;
const char *nal = "shm";
uint64_t seed = 1;
size_t shortening = 1;

static struct test_case cases[MAX_CASES];
static size_t case_count;
static char *excluded[MAX_SETTINGS];
static int excluded_count, job_limit = 3, passed, failed, skipped;
static bool listing;

static struct job {
    pid_t pid; /* or zero */
    int output;
    double start;
    char name[128];
} jobs[MAX_JOBS];

void register_case(struct test_case c)
{
    if (case_count == MAX_CASES)
        errx(2, "more than %d cases", MAX_CASES);
    cases[case_count++] = c;
}

/* Strips "0:" or "1:" from *text and returns the digit, or returns -1. */
static int take_side(char **text)
{
    if (((*text)[0] != '0' && (*text)[0] != '1') || (*text)[1] != ':')
        return -1;
    *text += 2;
    return (*text)[-2] - '0';
}

static void add_setting(char *text)
{
    int only = take_side(&text);
    for (int i = 0; i < 2; i++) {
        if (!strchr(text, '=') || sides[i].setting_count == MAX_SETTINGS)
            errx(2, "--env takes NAME=value, at most %d times", MAX_SETTINGS);
        if (only < 0 || only == i)
            sides[i].settings[sides[i].setting_count++] = text;
    }
}

static uint64_t number(const char *text, uint64_t most)
{
    char *end;
    uint64_t n = strtoull(text, &end, 0);
    if (*end || n < 1 || n > most)
        errx(2, "%s is not a number from 1 to %llu", text, (unsigned long long)most);
    return n;
}

static void parse_options(int argc, char **argv)
{
    static const struct option options[] = {
        {"nal", 1, nullptr, 'n'},  {"polling", 0, nullptr, 'p'}, {"deny-copies", 0, nullptr, 'd'}, {"env", 1, nullptr, 'e'},
        {"seed", 1, nullptr, 's'}, {"netns", 1, nullptr, 'N'},   {"exclude", 1, nullptr, 'x'},     {"timeout", 1, nullptr, 't'},
        {"jobs", 1, nullptr, 'j'}, {"list", 0, nullptr, 'l'},    {"shorten", 1, nullptr, 'S'},     {"exec", 1, nullptr, 'E'},
        {"help", 0, nullptr, 'h'}, {0},
    };
    for (int option, side; (option = getopt_long(argc, argv, "", options, nullptr)) != -1;) {
        switch (option) {
        case 'n': nal = optarg; break;
        case 'p': polling = true; break;
        case 'd': copies_denied = true; break;
        case 'e': add_setting(optarg); break;
        case 's': seed = number(optarg, UINT64_MAX); break;
        case 't': timeout_seconds = (int)number(optarg, 86400); break;
        case 'j': job_limit = (int)number(optarg, MAX_JOBS); break;
        case 'S': shortening = number(optarg, 100); break;
        case 'l': listing = true; break;
        case 'E':
            if (copies_denied)
                deny_copies();
            argv[optind - 1] = optarg;
            execvp(optarg, argv + optind - 1);
            err(2, "running %s", optarg);
        case 'x':
            if (excluded_count == MAX_SETTINGS)
                errx(2, "--exclude may be given at most %d times", MAX_SETTINGS);
            excluded[excluded_count++] = optarg;
            break;
        case 'N':
            if ((side = take_side(&optarg)) < 0)
                errx(2, "--netns takes 0:PATH or 1:PATH");
            sides[side].netns = optarg;
            break;
        default:
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? 0 : 2);
        }
    }
}

static bool matches(char **patterns, int count, const char *name, const char *variant)
{
    for (int i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, 0) == 0 || fnmatch(patterns[i], variant, 0) == 0)
            return true;
    return false;
}

static bool suits_nal(unsigned flags)
{
    if (flags & SHM_ONLY)
        return strcmp(nal, "shm") == 0;
    return !(flags & (strcmp(nal, "self") == 0 ? APART | CROWD : ALONE));
}

/* Waits for a job, and shows its output unless it passed. */
static struct job *finish_job(void)
{
    int status;
    pid_t pid = wait(&status);
    struct job *job = jobs;
    if (pid < 0)
        return nullptr;
    while (job->pid != pid)
        job++;
    const char *ci = getenv("CI");
    bool may_skip = !ci || strcmp(ci, "true") != 0;
    int *tally = &failed;
    if (status == 0)
        tally = &passed;
    else if (may_skip && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIP)
        tally = &skipped;
    ++*tally;
    printf("%-4s %6.2fs %s\n", tally == &passed ? "ok" : tally == &failed ? "FAIL" : "skip", now() - job->start,
           job->name);
    char text[4 * KIB];
    ssize_t n;
    for (off_t at = 0; tally != &passed && (n = pread(job->output, text, sizeof text, at)) > 0; at += n)
        fwrite(text, 1, (size_t)n, stdout);
    fflush(stdout);
    close(job->output);
    job->pid = 0;
    return job;
}

static void start_job(const struct test_case *c, unsigned kind, const char *name)
{
    struct job *job = jobs;
    while (job < jobs + job_limit && job->pid)
        job++;
    if (job == jobs + job_limit)
        job = finish_job();
    snprintf(job->name, sizeof job->name, "%s", name);
    job->start = now();
    if ((job->output = memfd_create("output", 0)) < 0 || (job->pid = fork()) < 0)
        err(2, "starting %s", name);
    if (job->pid == 0) {
        dup2(job->output, STDOUT_FILENO);
        dup2(job->output, STDERR_FILENO);
        _exit(supervise(c, kind));
    }
}

int main(int argc, char **argv)
{
    static const struct {
        unsigned needs, kind;
        const char *suffix;
    } variants[] = {
        {0, PTL_NI_MATCHING | PTL_NI_PHYSICAL, ""},
        {BOTH_LISTS, PTL_NI_NO_MATCHING | PTL_NI_PHYSICAL, "/list"},
        {BOTH_ADDRESSES, PTL_NI_MATCHING | PTL_NI_LOGICAL, "/logical"},
        {EVERY_KIND, PTL_NI_NO_MATCHING | PTL_NI_LOGICAL, "/logical-list"},
    };
    parse_options(argc, argv);
    make_buffers();
    for (const struct test_case *c = cases; c < cases + case_count; c++) {
        for (size_t v = 0; v < COUNT(variants); v++) {
            char name[sizeof jobs[0].name];
            snprintf(name, sizeof name, "%s%s", c->name, variants[v].suffix);
            if ((c->flags & variants[v].needs) != variants[v].needs || !suits_nal(c->flags) ||
                (optind < argc && !matches(argv + optind, argc - optind, c->name, name)) ||
                matches(excluded, excluded_count, c->name, name))
                continue;
            if (listing)
                puts(name);
            else
                start_job(c, variants[v].kind, name);
        }
    }
    if (listing)
        return 0;
    while (finish_job())
        ;
    if (passed + failed + skipped == 0)
        errx(2, "no case over %s has such a name", nal);
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed > 0;
}

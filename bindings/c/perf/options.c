/* The command line. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "perf.h"

enum { MAX_RANKS = 256, MAX_THREADS = 64, MAX_PID = 1023, DAY = 24 * 60 * 60 };

static const char usage[] =
    "Usage: portals-perf [OPTION]... [ROW]...\n"
    "       portals-perf --server\n"
    "       portals-perf --client HOST [OPTION]... [ROW]...\n"
    "Measures latency and bandwidth, and checks the payloads. Alone, it starts its\n"
    "own processes on this host.\n"
    "\n"
    "A ROW is WORKLOAD[:SIZE[+OFFSET],...], such as pingpong:8,4K or stream:1M+3, where\n"
    "OFFSET misaligns the buffers. \"standard\" (the default) and \"all\" are sets of rows.\n"
    "\n"
    "  -t, --seconds S      time each row for about S seconds (0.1)\n"
    "  -i, --iterations N   time exactly N iterations instead\n"
    "      --sweep[=MAX]    give rows without a size every size up to MAX (64M),\n"
    "                       odd and misaligned ones too\n"
    "  -n, --ranks N        start N processes, which work in pairs (2)\n"
    "      --threads N      run N threads in each, which pair up likewise (1)\n"
    "      --no-bind        do not bind each process to cores of its own\n"
    "      --memory SIZE    shorten windows to hold at most SIZE bytes (128M)\n"
    "      --list           print the rows instead of running them\n"
    "      --json           print one JSON object for each row\n"
    "      --server         wait for one client, and run its rows\n"
    "      --client HOST    run the rows against the server on HOST\n"
    "      --pid N          the server's well-known Portals pid (77)\n"
    "      --timeout S      give up when a step takes over S seconds (60)\n"
    "      --fifo PATH      each rank reads its rows from the pipe PATH.RANK\n"
    "  -h, --help           print this text\n"
    "\n"
    "PTL_NALS chooses the transports, and PTL_IFACE_NAME the network interface.\n"
    "\n"
    "Workloads:\n";

[[noreturn]] static void help(void)
{
    const struct workload *w;
    fputs(usage, stdout);
    for (size_t i = 0; (w = workload_at(i)); i++)
        printf("  %-20s %s\n", w->name, w->help);
    exit(EXIT_SUCCESS);
}

static double number(const char *option, double least, double most)
{
    char *end;
    double value = strtod(optarg, &end);
    if (end == optarg || *end || !(value >= least && value <= most))
        fail_usage("--%s takes a number from %g to %g, not \"%s\"", option, least, most, optarg);
    return value;
}

static long integer(const char *option, double least, double most)
{
    double value = number(option, least, most);
    if (value != (double)(long)value)
        fail_usage("--%s takes a whole number, not \"%s\"", option, optarg);
    return (long)value;
}

static size_t bytes(const char *option)
{
    size_t size;
    const char *text = optarg;
    if (!parse_size(&text, &size) || *text || size == 0)
        fail_usage("--%s takes a size from 1 to 1G, not \"%s\"", option, optarg);
    return size;
}

static void set_role(struct options *o, enum role role)
{
    if (o->role != LOCAL)
        fail_usage("give only one of --server and --client");
    o->role = role;
    o->host = optarg;
}

enum { SWEEP = 256, THREADS, MEMORY, LIST, NO_BIND, JSON, AS_SERVER, AS_CLIENT, PID, TIMEOUT, FIFO };

static const struct option known[] = {
    {"seconds", required_argument, nullptr, 't'},
    {"iterations", required_argument, nullptr, 'i'},
    {"sweep", optional_argument, nullptr, SWEEP},
    {"ranks", required_argument, nullptr, 'n'},
    {"threads", required_argument, nullptr, THREADS},
    {"memory", required_argument, nullptr, MEMORY},
    {"list", no_argument, nullptr, LIST},
    {"no-bind", no_argument, nullptr, NO_BIND},
    {"json", no_argument, nullptr, JSON},
    {"server", no_argument, nullptr, AS_SERVER},
    {"client", required_argument, nullptr, AS_CLIENT},
    {"pid", required_argument, nullptr, PID},
    {"timeout", required_argument, nullptr, TIMEOUT},
    {"fifo", required_argument, nullptr, FIFO},
    {"help", no_argument, nullptr, 'h'},
    {0},
};

void parse_options(int argc, char **argv, struct options *o)
{
    *o = (struct options){
        .pid = 77,
        .processes = 2,
        .threads = 1,
        .bind = true,
        .timeout = 60,
        .defaults = {.memory = 128 * MIB, .seconds = 0.1},
    };
    for (int option; (option = getopt_long(argc, argv, ":t:i:n:h", known, nullptr)) != -1;) {
        switch (option) {
        case 't': o->defaults.seconds = number("seconds", 0.001, 3600); break;
        case 'i': o->defaults.iterations = (uint64_t)integer("iterations", 2, 1e12); break;
        case 'n': o->processes = (int)integer("ranks", 2, MAX_RANKS); break;
        case THREADS: o->threads = (int)integer("threads", 1, MAX_THREADS); break;
        case SWEEP: o->sweep = optarg ? bytes("sweep") : 64 * MIB; break;
        case MEMORY: o->defaults.memory = bytes("memory"); break;
        case LIST: o->list = true; break;
        case NO_BIND: o->bind = false; break;
        case JSON: o->json = true; break;
        case AS_SERVER: set_role(o, SERVER); break;
        case AS_CLIENT: set_role(o, CLIENT); break;
        case PID: o->pid = (unsigned)integer("pid", 0, MAX_PID); break;
        case TIMEOUT: o->timeout = (unsigned)integer("timeout", 1, DAY); break;
        case FIFO: o->fifo = optarg; break;
        case 'h': help();
        case ':': fail_usage("%s needs a value", argv[optind - 1]);
        default:
            if (optopt > 0 && optopt < SWEEP)
                fail_usage("there is no option -%c", optopt);
            fail_usage("cannot understand the option %s", argv[optind - 1]);
        }
    }
    if (o->role != LOCAL && o->processes * o->threads != 2)
        fail_usage("a server and a client are two ranks, so --ranks and --threads do not apply");
    if (optind < argc && (o->role == SERVER || o->fifo))
        fail_usage("the rows come from the %s, not from this command line", o->fifo ? "pipe" : "client");
    for (int i = optind; i < argc; i++)
        add_rows(o, argv[i]);
    if (optind == argc && o->sweep) {
        add_rows(o, "pingpong");
        add_rows(o, "stream");
    } else if (optind == argc) {
        add_rows(o, "standard");
    }
}

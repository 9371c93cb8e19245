/* Hosts on one switch, which reach nothing else. They are network namespaces inside a user
 * namespace, so they need no privilege, and end with the soak. */
#include "soak.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static int hosts[HOSTS], home; /* namespaces; the switch is at home */
static int control;            /* a socket at home */
static pid_t gateway;          /* a process there */

__attribute__((format(printf, 1, 2))) static void shell(const char *format, ...)
{
    char script[512] = "set -e; PATH=$PATH:/usr/sbin:/sbin; ";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(script + strlen(script), sizeof script - strlen(script), format, arguments);
    va_end(arguments);
    REQUIRE(system(script) == 0, "this failed: %s", script);
}

static bool write_to(const char *path, const char *format, unsigned number)
{
    FILE *file = fopen(path, "w");
    return file && (fprintf(file, format, number) > 0) + (fclose(file) == 0) == 2;
}

static int new_namespace(void)
{
    int fd = unshare(CLONE_NEWNET) ? -1 : open("/proc/self/ns/net", O_RDONLY);
    REQUIRE(fd >= 0, "cannot make a network namespace: %m");
    write_to("/proc/sys/net/ipv4/icmp_ratelimit", "%u", 0); /* so that udp hears at once of a process that has gone */
    return fd;
}

static void enter(int namespace) { REQUIRE(setns(namespace, CLONE_NEWNET) == 0, "entering a namespace: %m"); }

static void make_host(int h)
{
    hosts[h] = new_namespace();
    shell("ip link add name eth0 address 02:00:00:00:00:0%d type veth peer name port%d netns /proc/self/fd/%d;"
          "ip address add 192.0.2.1%d/24 dev eth0; ip link set eth0 up; ip link set lo up", h, h, home, h);
    /* With no ARP, a cut is silence. */
    for (int other = 0; other < HOSTS; other++)
        shell("ip neighbour add 192.0.2.1%d lladdr 02:00:00:00:00:0%d dev eth0", other, other);
    shell("ip neighbour add 192.0.2.1 lladdr 02:00:00:00:00:09 dev eth0");
    enter(home);
    shell("ip link set port%d master switch up; ip neighbour add 192.0.2.1%d lladdr 02:00:00:00:00:0%d dev switch", h, h, h);
}

void make_hosts(void)
{
    unsigned uid = geteuid(), gid = getegid();
    REQUIRE(unshare(CLONE_NEWUSER) == 0 && write_to("/proc/self/setgroups", "deny", 0) &&
                write_to("/proc/self/uid_map", "0 %u 1", uid) && write_to("/proc/self/gid_map", "0 %u 1", gid),
            "cannot make a user namespace: %m");
    home = new_namespace();
    control = socket(AF_INET, SOCK_DGRAM, 0);
    shell("ip link add name switch address 02:00:00:00:00:09 up type bridge; ip address add 192.0.2.1/24 dev switch; ip link set lo up");
    for (int h = 0; h < HOSTS; h++)
        make_host(h);
    setenv("PTL_IFACE_NAME", "eth0", 1);
}

pid_t start_on_host(int r, void (*body)(void))
{
    enter(hosts[r % HOSTS]);
    pid_t pid = start_rank(r, body);
    enter(home);
    return pid;
}

void stop_gateway(void)
{
    if (gateway) {
        kill(gateway, SIGKILL);
        waitpid(gateway, nullptr, 0);
    }
}

void restart_gateway(void)
{
    char self[PATH_MAX], command[PATH_MAX + 16], line[256];
    int ready[2];
    stop_gateway();
    REQUIRE(realpath("/proc/self/exe", self) && pipe2(ready, O_CLOEXEC) == 0, "starting a gateway: %m");
    snprintf(command, sizeof command, "%s/portals", dirname(self));
    if ((gateway = start_child()) == 0) {
        unsetenv("PTL_ROUTES");
        dup2(ready[1], STDOUT_FILENO);
        execl(command, command, "router", "--json", "--iface=switch", nullptr);
        REQUIRE(false, "running %s: %m", command);
    }
    close(ready[1]);
    REQUIRE(read(ready[0], line, sizeof line) > 0, "the gateway does not start");
    close(ready[0]);
    setenv("PTL_ROUTES", "192.0.2.8/29 via 192.0.2.1", 1);
}

void plug(int host, bool in)
{
    char port[IFNAMSIZ];
    snprintf(port, sizeof port, "port%d", host);
    struct ifreq request = {.ifr_name = "switch", .ifr_ifindex = (int)if_nametoindex(port)};
    REQUIRE(ioctl(control, in ? SIOCBRADDIF : SIOCBRDELIF, &request) == 0, "plugging %s: %m", port);
}

void reset_connections(int host)
{
    enter(hosts[host]);
    shell("ss --kill --tcp state established >/dev/null");
    enter(home);
}

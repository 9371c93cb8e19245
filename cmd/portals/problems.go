package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"portals/nal/key"
	"portals/nal/mem"
	"portals/nal/settings"
)

// Below these, jobs of an ordinary size run out.
const (
	enoughDescriptors = 4096
	enoughLockable    = 256 << 20
)

// problem is something on this host that will hurt a job.
type problem struct {
	What   string `json:"what"`
	Remedy string `json:"remedy"`
	Fatal  bool   `json:"fatal"`
}

func (in *info) fail(err error, remedy string) {
	in.Problems = append(in.Problems, problem{err.Error(), remedy, true})
}

func (in *info) warn(remedy, format string, args ...any) {
	in.Problems = append(in.Problems, problem{What: fmt.Sprintf(format, args...), Remedy: remedy})
}

func (in *info) checkNames(values *settings.Values) {
	for _, u := range values.Unknown {
		in.warn(either(u.Suggestion != "", "did you mean "+u.Suggestion+"?", "unset it"), "%s is not a setting, and is ignored", u.Name)
	}
}

func (in *info) checkRoutes(values *settings.Values) {
	carries := func(n nalInfo) bool { return n.Enabled && n.Works && n.Name != "self" && n.Name != "shm" }
	if len(values.Routes) > 0 && !slices.ContainsFunc(in.NALs, carries) {
		in.fail(errors.New("PTL_ROUTES is set, but no NAL reaches a gateway"), "add tcp, udp or verbs to PTL_NALS")
	}
}

// checkKey reads the key file if there is one. It makes none.
func (in *info) checkKey(values *settings.Values) {
	files := key.Files(values)
	if _, err := os.Lstat(files[0]); values.Key != "" || err != nil {
		return
	}
	if _, _, err := key.Load(&settings.Values{KeyFile: files[0]}); err != nil {
		in.fail(err, "make it a file of your own with mode 600; if others may have read it, remove it to have a new key made")
	}
}

const copiesDenied = "cross-process copies are denied (%v), so shm copies long messages twice"

func (in *info) checkCopies() {
	word := make([]byte, 2)
	local := []unix.Iovec{{Base: &word[0], Len: 1}}
	if _, err := unix.ProcessVMReadv(os.Getpid(), local, []unix.RemoteIovec{{Base: mem.Of(word).Base() + 1, Len: 1}}, 0); err != nil {
		in.warn("allow process_vm_readv and process_vm_writev, as docker run --cap-add SYS_PTRACE does", copiesDenied, err)
		return
	}
	text, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // a kernel without Yama has none
	in.checkYama(string(text), capable(unix.CAP_SYS_PTRACE))
}

// checkYama is given the text of ptrace_scope.
func (in *info) checkYama(text string, privileged bool) {
	const nobody = 3
	if scope, _ := strconv.Atoi(strings.TrimSpace(text)); scope == nobody || scope > 0 && !privileged {
		in.warn("where its users may debug their own processes, boot or set the host with sysctl kernel.yama.ptrace_scope=0",
			copiesDenied, fmt.Sprint("Yama's ptrace_scope is ", scope))
	}
}

func capable(capability int) bool {
	var sets [2]unix.CapUserData
	return unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) == nil && sets[0].Effective>>capability&1 != 0
}

func (in *info) checkLimits() {
	if soft, ok := descriptorLimit(); ok && soft < enoughDescriptors {
		in.warn("raise ulimit -n", "a process may open only %d descriptors, and each peer takes one or two", soft)
	}
	var lockable unix.Rlimit
	if slices.ContainsFunc(in.NALs, func(n nalInfo) bool { return n.Name == "verbs" && n.Works }) && !capable(unix.CAP_IPC_LOCK) &&
		unix.Getrlimit(unix.RLIMIT_MEMLOCK, &lockable) == nil && lockable.Cur < enoughLockable {
		in.warn("set ulimit -l unlimited, or memlock in /etc/security/limits.conf",
			"a process may lock only %d KiB, and verbs locks its buffers and each long message", lockable.Cur>>10)
	}
}

// descriptorLimit returns the soft limit that this process was started with. The Go
// runtime has raised it since, but gives the old one to a child.
func descriptorLimit() (soft int, ok bool) {
	text, err := exec.Command("/bin/sh", "-c", "ulimit -n").Output()
	soft, parseErr := strconv.Atoi(strings.TrimSpace(string(text)))
	return soft, err == nil && parseErr == nil
}

package status

import (
	"log/slog"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/sys"
)

func TestOnlyTheSameUserIsAnswered(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("acting as another user needs root")
	}
	poller, err := sys.NewPoller()
	if err != nil {
		t.Fatal(err)
	}
	defer poller.Close()
	h := &nal.Host{Addr: nal.MakeAddr(0x7f000001, 5), Poller: poller, Log: slog.Default()}
	answers := 0
	defer Serve(h, func() *Report { answers++; return Describe(h) })()
	source := Source{os.Getpid(), h.Addr.String()}
	if sources, err := Sources(); !slices.Contains(sources, source) {
		t.Fatal(sources, err)
	}
	for uid, want := range map[uintptr]int{65534: 0, 0: 1} {
		asked := make(chan struct{})
		go func() {
			defer close(asked)
			runtime.LockOSThread() // the thread, whose real uid alone changes, ends with the goroutine
			if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, uid, 0, 0); errno != 0 {
				t.Error(errno)
			}
			_, _ = source.Ask(time.Millisecond) // nobody polls yet
		}()
		<-asked
		if answers = 0; !poller.Check() || answers != want {
			t.Errorf("uid %d got %d answers", uid, answers)
		}
	}
}

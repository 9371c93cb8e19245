package status

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/sys"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// enclosing returns rights to so many copies of a file that holds text.
func enclosing(t *testing.T, text []byte, copies int) []byte {
	if copies == 0 {
		return nil
	}
	file := must(unix.MemfdCreate("test", unix.MFD_CLOEXEC))
	t.Cleanup(func() { sys.Close(file) })
	must(unix.Write(file, text))
	return unix.UnixRights([]int{file, file, file, file}[:copies]...)
}

func openFiles() int { return len(must(os.ReadDir("/proc/self/fd"))) }

// FuzzStatus gives a process any question, and then an asker any answer, with files enclosed.
func FuzzStatus(f *testing.F) {
	poller := must(sys.NewPoller())
	defer poller.Close()
	// No process can have these two addresses, so portals stat passes them over.
	h := &nal.Host{Addr: nal.MakeAddr(0x7f000001, 0xffff), Poller: poller, Log: slog.Default()}
	defer Serve(h, func() *Report { return Describe(h) })()
	server := &unix.SockaddrUnix{Name: fmt.Sprintf("%s%d/%v", namePrefix(), os.Getpid(), h.Addr)}
	source := Source{os.Getpid(), "mock"}
	mock := must(bind(fmt.Sprintf("%s%d/%s", namePrefix(), source.Process, source.Address), 0))
	defer sys.Close(mock)

	f.Add(must(json.Marshal(Report{Peers: []Peer{{}}, NIs: []NI{{Portals: []Portal{{}}}}})), uint8(1))
	f.Add([]byte("no room\n"), uint8(0))
	f.Add([]byte("null"), uint8(4))
	f.Fuzz(func(t *testing.T, text []byte, files uint8) {
		rights, datagram := enclosing(t, text, int(files%5)), text[:min(len(text), 1000)]
		before := openFiles()

		must(unix.SendmsgN(mock, datagram, rights, server, 0))
		if !poller.Check() {
			t.Fatal("the question was not noticed")
		}
		d := must(receive(mock, unix.CmsgSpace(4)))
		if len(d.files) != 1 {
			t.Fatalf("the answer is %+v", d)
		}
		sys.Close(d.files[0])

		go func() { must(unix.SendmsgN(mock, datagram, rights, must(receive(mock, 0)).from, 0)) }()
		r, err := source.Ask(time.Minute)
		var want Report
		valid := rights != nil && json.NewDecoder(bytes.NewReader(text)).Decode(&want) == nil
		if (err == nil) != valid || valid && !bytes.Equal(must(json.Marshal(r)), must(json.Marshal(want))) {
			t.Errorf("the report is %+v: %v", r, err)
		}
		if leaked := openFiles() - before; leaked > 0 {
			t.Errorf("%d descriptors have leaked", leaked)
		}
	})
}

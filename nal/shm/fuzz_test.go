package shm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/naltest"
	"portals/nal/sys"
)

// noProcess is past the highest pid. The two processes of a test are really one, so a
// made-up address must not be looked for in the peer.
const noProcess = 1 << 30

// ends is one process's part in the connection that is abused.
type ends struct {
	*naltest.Node
	conn    *conn
	witness *naltest.Witness
}

func (e *ends) open() bool {
	_, open := transport(e.Node).conns[e.conn]
	return open
}

// Step starts a spell of direct copies, so that the messages which arrive use claims.
func (e *ends) Step() {
	e.conn.chooser = chooser{}
	e.conn.chooser.choose(2*maxPiped, sys.Now)
	e.conn.chooser.size = sizeClass(naltest.Exposure)
	e.Node.Step()
}

func (e *ends) send(kind nal.Kind, length uint64) {
	e.witness.Send(e.conn.session, kind, length, nal.FlagRespond)
	e.Transport.Flush()
}

// abuse is a victim, a vandal that has met it, and a bystander.
type abuse struct {
	*naltest.Loopback
	victim, vandal ends
	bystander      *naltest.Node
}

func newAbuse(t *testing.T) *abuse {
	j, a, b := pair(t)
	u := &abuse{j, ends{b, connTo(b, a), b.Suspect(a.Host.Addr)}, ends{a, connTo(a, b), a.Suspect(b.Host.Addr)}, j.Add()}
	u.vandal.conn.pid = noProcess
	return u
}

// involveBystander starts traffic that shares the victim's pool.
func (u *abuse) involveBystander() {
	u.victim.Put(u.bystander.Host.Addr, 20_000)
	u.bystander.Put(u.victim.Host.Addr, 100)
}

// finish holds that the bystander is served, and that nothing outlives the vandal.
func (u *abuse) finish() {
	u.involveBystander()
	u.Finish()
	u.Succeeded(u.Ops...)
	u.vandal.Close()
	u.RunUntil(func() bool { return len(transport(u.victim.Node).conns) == len(transport(u.bystander).conns) })
	u.victim.witness.Check()
}

func bytesOf[T any](p *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p)) }

// parts returns what the vandal can write, by name: first the words, then what may hold addresses.
func (u *abuse) parts(slot, claim uint32) (names []string, parts [][]byte) {
	c := u.vandal.conn
	return []string{
		"its claim", "our claim", "its position", "our position", "its wake word", "our wake word",
		"its slot", "our slot", "its pool", "the segment",
	}, [][]byte{
		bytesOf(&c.mine.claims[claim].claim), bytesOf(&c.peer.claims[claim].claim),
		bytesOf(&c.mine.read), bytesOf(&c.peer.read), bytesOf(&c.mine.wake), bytesOf(&c.peer.wake),
		bytesOf(&c.mine.ring[(u.victim.conn.read+slot)%ringSlots]), bytesOf(&c.peer.ring[(c.read+slot)%ringSlots]),
		c.t.pool.memory[:2*blockSize], c.mapping,
	}
}

func (u *abuse) scribble(script *naltest.Script) {
	_, parts := u.parts(uint32(script.Int(4)), uint32(script.Int(2)))
	part := naltest.Pick(script, parts...)
	if len(part) > 8 {
		u.victim.conn.pid = noProcess
	}
	copy(part[(script.Int(256)<<8|script.Int(256))%len(part):], script.Bytes(1+script.Int(8)))
}

// intrude has the vandal connect again, with some greeting and some files.
func (u *abuse) intrude(script *naltest.Script) {
	fd, err := newSocket(unix.SOCK_SEQPACKET)
	defer sys.Close(fd)
	good := binary.LittleEndian.AppendUint32([]byte(magic), nal.WireVersion)
	greeting := binary.LittleEndian.AppendUint64(good, uint64(u.vandal.Host.Addr))
	greeting[script.Int(len(good))] ^= byte(script.Number())
	greeting = append(greeting, 0)[:naltest.Pick(script, greetingSize, greetingSize+1, greetingSize-1, len(good), 1)]
	var files []int
	sizes := []int{poolSize, segmentSize, 0}[:naltest.Pick(script, 2, 2, 0, 1, 3)]
	sound := len(sizes) == 2 && len(greeting) >= greetingSize && bytes.HasPrefix(greeting, good)
	for _, size := range sizes {
		seals := unix.F_SEAL_SHRINK
		if script.Rarely() {
			size, sound = size/2, false
		} else if script.Rarely() {
			seals, sound = unix.F_SEAL_GROW, false
		}
		file, made := unix.MemfdCreate("test", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
		defer sys.Close(file)
		sized := unix.Ftruncate(file, int64(size))
		_, sealed := unix.FcntlInt(uintptr(file), unix.F_ADD_SEALS, seals)
		files, err = append(files, file), errors.Join(err, made, sized, sealed)
	}
	connected := unix.Connect(fd, socketName(u.victim.Host.Addr, ""))
	if err := errors.Join(err, connected, unix.Sendmsg(fd, greeting, unix.UnixRights(files...), nil, 0)); err != nil {
		u.T.Fatal(err)
	}
	refused := u.victim.Host.Stats[nal.PeersRefused]
	if u.victim.Step(); (u.victim.Host.Stats[nal.PeersRefused] == refused) != sound {
		u.T.Errorf("the greeting %q, with %d files, was misjudged", greeting, len(files))
	}
}

func (u *abuse) step(script *naltest.Script) {
	switch e := naltest.Pick(script, &u.victim, &u.vandal); script.Int(12) {
	case 0, 1:
		e.send(nal.Kind(script.Int(2)), naltest.Pick(script, naltest.Exposure, script.Number()))
	case 2, 3:
		u.scribble(script)
	case 4, 5:
		h, payload := script.Frame(limits.Eager)
		u.vandal.conn.Write(h, mem.Of(payload))
	case 6:
		if e.open() {
			e.conn.session.Cancel(all)
		}
	case 7:
		naltest.Pick(script, u.involveBystander, func() { u.intrude(script) }, func() {
			_ = unix.Send(u.vandal.conn.fd, script.Bytes(1+script.Int(20)), unix.MSG_NOSIGNAL) // it may have been shut
		})()
	default:
		e.Step()
		e.Transport.Arm()
	}
}

// FuzzPeer has a peer write any frames, scribble on all that it can reach, and greet
// in any way, while messages are under way. Its bytes are also read as a description.
func FuzzPeer(f *testing.F) {
	for seed := range uint64(100) {
		f.Add(naltest.Noise(seed, 160), uint64(naltest.Exposure))
	}
	f.Add(make([]byte, 48), uint64(1<<20))
	f.Fuzz(func(t *testing.T, b []byte, length uint64) {
		if index, r, ok := parseDescription(b, length); ok && (index >= nal.MaxLong || r.Len() != length) {
			t.Errorf("claim %d and %d bytes, for %d", index, r.Len(), length)
		}
		u := newAbuse(t)
		for script := naltest.Script(b[:min(len(b), 500)]); script.More() && u.vandal.open() && u.victim.open(); {
			u.step(&script)
		}
		u.finish()
	})
}

// Each of these would otherwise leave a message waiting for ever.
func TestAScribbleThatStallsTheLinkEndsIt(t *testing.T) {
	for name, scribble := range map[string]func(*abuse){
		"its claim":   func(u *abuse) { u.vandal.send(nal.KindPut, naltest.Exposure); u.victim.Step() },
		"our claim":   func(u *abuse) { u.victim.send(nal.KindPut, naltest.Exposure); u.vandal.Step() },
		"its slot":    func(u *abuse) { u.vandal.send(nal.KindPut, 8) },
		"our slot":    func(u *abuse) { u.victim.send(nal.KindPut, 8) },
		"the segment": func(u *abuse) { u.victim.send(nal.KindGet, naltest.Exposure); u.vandal.Step() },
		"its position": func(u *abuse) {
			u.victim.conn.peerRead -= ringSlots // as when a whole ring has been written since the last look
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newAbuse(t)
			u.victim.Step()
			u.vandal.Step()
			scribble(u)
			names, parts := u.parts(0, 0)
			part := parts[slices.Index(names, name)]
			copy(part, bytes.Repeat([]byte{0x3c}, len(part))) // in a claim, both ends are busy
			u.victim.send(nal.KindPut, 8)
			u.RunUntil(func() bool { return !u.victim.open() })
			if causes := errors.Join(append(u.victim.Causes, u.vandal.Causes...)...); !errors.Is(causes, nal.ErrProtocol) {
				t.Errorf("the link ended because %v", causes)
			}
			u.finish()
		})
	}
}

func TestAPeerCannotWriteToThePool(t *testing.T) {
	_, a, _ := pair(t)
	mapping, err := sys.Map(transport(a).pool.fd, poolSize, sys.ReadWrite)
	if sys.Unmap(mapping); !errors.Is(err, unix.EPERM) {
		t.Errorf("mapping the file that peers are given, for writing: %v", err)
	}
}

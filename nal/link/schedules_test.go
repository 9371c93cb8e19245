package link

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"portals/nal"
	"portals/nal/naltest"
)

var schedules = flag.Int("schedules", 1000, "how many seeds TestSchedules tries on each carrier")

// TestSchedules runs random traffic through random faults. To see one schedule
// again: go test -run TestSchedules/stream/seed=17$
func TestSchedules(t *testing.T) {
	for _, carrier := range []string{"stream", "datagram"} {
		t.Run(carrier, func(t *testing.T) {
			var seen nal.Stats
			ran := 0
			for seed := range *schedules {
				t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
					w := newWorld(t, uint64(seed), carrier == "datagram")
					w.runSchedule()
					for _, node := range w.nodes {
						for i, n := range node.Host.Stats {
							seen[i] += n
						}
					}
					ran++
				})
			}
			for _, stat := range []nal.Stat{nal.Reconnects, nal.BytesResent, nal.DropDamaged, nal.DropReceiveCap, nal.PutsWithheld} {
				if ran >= 500 && seen[stat] == 0 {
					t.Errorf("no schedule led to %s", nal.StatNames[stat])
				}
			}
		})
	}
}

func pick[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }

func (w *world) randomOp() *naltest.Op {
	kind := pick(w, nal.KindPut, nal.KindPut, nal.KindGet, nal.KindFetch)
	length := w.rng.IntN(pick(w, 1, 9, 9, 200, 200, 200, 3000, 3000, nal.Ordered))
	if kind != nal.KindFetch && w.chance(0.08) {
		length = Eager + pick(w, 0, 1, w.rng.IntN(Eager), w.rng.IntN(4*Eager))
		if w.chance(0.02) {
			length += maxLent
		}
	}
	op := w.NewOp(kind, length, pick(w, 0, nal.FlagRespond))
	op.Portal = pick[uint16](w, 0, 0, 1)
	return op
}

// randomFaults returns the settings that they need.
func (w *world) randomFaults() (environ []string) {
	w.mtu = pick(w, 548, ethernetMTU, 8972, MaxDatagram)
	w.config.Credit = pick[uint32](w, 0, 0, 1, 5000, 100000)
	w.config.ReceiveCap = pick(w, 0, 0, largeBlock)
	w.faults.reset = pick(w, 0, 0.003, 0.03)
	summed := w.chance(0.5)
	if w.datagrams {
		w.faults.loss, w.faults.reorder = pick(w, 0, 0.05, 0.3), pick(w, 0, 0.05, 0.9)
		w.faults.repeat, w.faults.damage = pick(w, 0, 0.2), pick(w, 0, 0.05)
		w.faults.full = pick(w, 0, 0.2)
	} else if summed { // without it, a stream's payloads are the carrier's to protect
		w.faults.loss, w.faults.repeat, w.faults.damage = pick(w, 0, 0.01), pick(w, 0, 0.01), pick(w, 0, 0.03)
	}
	return []string{fmt.Sprint("PTL_CHECKSUM=", summed)}
}

func (w *world) runSchedule() {
	environ := w.randomFaults()
	for range 2 + w.rng.IntN(2) {
		w.add(environ...).Room = pick[uint64](w, naltest.MaxLength, naltest.MaxLength, Eager+5)
	}
	fatal := w.chance(0.3) // processes may die, or give up on each other
	for range 600 {
		i := w.rng.IntN(len(w.nodes))
		n, to := w.nodes[i], w.nodes[(i+1+w.rng.IntN(len(w.nodes)-1))%len(w.nodes)]
		w.now += pick(w, 0, 0, time.Microsecond, 20*time.Microsecond, 300*time.Microsecond)
		switch dice := w.rng.IntN(300); {
		case dice < 25:
			n.send(to, w.randomOp())
		case dice < 80:
			n.poll()
		case dice < 83:
			if n.Disabled[1] = !n.Disabled[1]; !n.Disabled[1] {
				n.Host.Reopened(0, 1)
			}
		case dice == 83 && fatal:
			n.kill(w.chance(0.5))
			w.pass(pick(w, 0, time.Millisecond))
			w.boot(i, environ...)
		case dice == 84 && fatal:
			w.severed = true
			w.pass(pick(w, 5*time.Second, 40*time.Second))
			w.severed = false
		default:
			for range pick(w, 1, 1, 8) {
				w.step()
			}
		}
	}
	w.faults = faults{}
	healed := w.now
	w.finish()
	if took := w.now - healed; w.datagrams && !fatal && took > 3*time.Second {
		w.T.Fatalf("recovery took %v", took)
	}
	if !fatal {
		w.checkNothingFailed(w.Ops)
	}

	// Whatever happened, everybody can reach everybody, and then all goes quiet.
	w.pass(time.Minute)
	for _, n := range w.nodes {
		for _, to := range w.nodes {
			if n != to {
				op := n.put(to, 8)
				w.finish()
				w.Succeeded(op)
			}
		}
	}
	w.runUntil(time.Minute, func() bool {
		return !slices.ContainsFunc(w.nodes, func(n *node) bool { return len(n.e.agenda)+len(n.e.unproven) > 0 })
	})
	for _, n := range w.nodes {
		if e := n.e; len(e.agenda)+len(e.unproven)+e.holding > 0 || len(n.Host.Sessions) != len(w.nodes)-1 {
			w.T.Fatalf("an idle endpoint has %d timers, %d unproven connections, %d bytes held and %d sessions",
				len(e.agenda), len(e.unproven), e.holding, len(n.Host.Sessions))
		}
	}
}

func (w *world) checkNothingFailed(ops []*naltest.Op) {
	for _, op := range ops {
		if op.Portal == 0 {
			w.Succeeded(op)
		} else if op.Matches != 1 || op.Result.Fail != nal.OK && op.Result.Fail != nal.PortalDisabled {
			w.T.Fatalf("operation %d matched %d times, with verdict %d", op.HdrData, op.Matches, op.Result.Fail)
		}
	}
}

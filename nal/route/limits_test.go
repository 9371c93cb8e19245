package route

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"portals/nal"
	"portals/nal/naltest"
)

func TestAPathMayPassEightGateways(t *testing.T) {
	for gateways, want := range map[uint32]nal.Fail{8: nal.OK, 9: nal.Undeliverable} {
		j := newWired(t, func(a nal.Addr) bool { return a.PID() == routerAddr.PID() })
		next := addAt(j, routerAddr, "") // on the network that the target is on
		for i := range gateways - 1 {
			next = addAt(j, routerAddr+nal.Addr(1+i), fmt.Sprint("default via ", next.Host.Addr))
		}
		origin := addAt(j, nal.MakeAddr(0x7f010001, 2), fmt.Sprint("default via ", next.Host.Addr))
		target := addAt(j, nal.MakeAddr(0x7f010002, 2), fmt.Sprint("default via ", routerAddr))
		op := origin.Put(target.Host.Addr, naltest.Exposure)
		j.Finish()
		why := fmt.Sprint(errors.Join(origin.Causes...))
		if op.Result.Fail != want || strings.Contains(why, "more than 8 gateways") == (want == nal.OK) {
			t.Errorf("through %d gateways, the verdict is %d: %s", gateways, op.Result.Fail, why)
		}
	}
}

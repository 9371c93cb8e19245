package handle

import (
	"slices"
	"testing"
)

func TestHandlesSurviveGrowthAndGoStale(t *testing.T) {
	table := NewTable[int](MD)
	values := make([]int, 5000)
	var handles []Handle
	for i := range values {
		handles = append(handles, table.Add(&values[i]))
		if i%3 == 0 {
			table.Remove(handles[i])
		}
	}
	for i, h := range handles {
		want := &values[i]
		if i%3 == 0 {
			want = nil
		}
		if table.Get(h) != want || h.Kind() != MD || table.Get(Make(CT, uint32(h))) != nil {
			t.Fatalf("handle %#x of value %d names the wrong thing", h, i)
		}
	}
	if live := len(slices.Collect(table.All())); live != 3333 {
		t.Errorf("%d objects are live, want 3333", live)
	}
	if table.Get(0) != nil || table.Get(0xffffffff) != nil {
		t.Error("a reserved constant names an object")
	}
}

func TestAHandleFreedAsTheCounterComesRoundIsNotReissued(t *testing.T) {
	table := NewTable[int](Entry)
	old := table.Add(new(int))
	table.next = serialMask - 100 // as after half a billion short-lived objects
	table.Remove(old)
	for range 1000 {
		h := table.Add(new(int))
		if h == old || h.Kind() != Entry {
			t.Fatalf("issued %#x just after %#x was freed", h, old)
		}
		table.Remove(h)
	}
	if len(table.quarantine) != 0 {
		t.Error("the quarantine keeps a handle that the counter has passed")
	}
}

package main

import (
	"strings"
	"testing"
)

// The scope is the whole host's, so no test may set it.
func TestYamaIsBlamedOnlyWhereItDeniesCopies(t *testing.T) {
	for _, c := range []struct {
		scope              string
		privileged, denied bool
	}{
		{"", false, false}, {"0\n", false, false}, {"1\n", false, true}, {"1\n", true, false},
		{"2\n", false, true}, {"2\n", true, false}, {"3\n", true, true},
	} {
		var in info
		in.checkYama(c.scope, c.privileged)
		warned := len(in.Problems) == 1 && !in.Problems[0].Fatal && strings.Contains(in.Problems[0].What, "ptrace_scope is "+c.scope[:1])
		if warned != c.denied {
			t.Errorf("%+v: %v", c, in.Problems)
		}
	}
}

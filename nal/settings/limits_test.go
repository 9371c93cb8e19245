package settings

import "testing"

func TestEachRangeEndsWhereItIsSaidTo(t *testing.T) {
	for last, past := range map[string]string{
		"PTL_TIMEOUT=100ms":                    "PTL_TIMEOUT=99ms",
		"PTL_TIMEOUT=10000h":                   "PTL_TIMEOUT=10000h1s",
		"PTL_PORT_RANGE=1024-2000":             "PTL_PORT_RANGE=1023-2000",
		"PTL_PORT_RANGE=2000-65535":            "PTL_PORT_RANGE=2000-65536",
		"PTL_ROUTES=default via 10.1.0.1:1023": "PTL_ROUTES=default via 10.1.0.1:1024",
	} {
		read(t, last)
		if _, err := Read([]string{past}); err == nil {
			t.Errorf("%s was accepted", past)
		}
	}
}

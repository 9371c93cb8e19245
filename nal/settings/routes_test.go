package settings

import (
	"fmt"
	"strings"
	"testing"
)

func TestRoutesAsPeopleTypeThem(t *testing.T) {
	const text = "PTL_ROUTES= Default VIA 10.1.0.1;\r\n10.2.0.0/16 via 10.1.0.2, 10.1.0.3:7, 10.2.0.9 via 10.1.0.4 10.2.0.0/16 via 10.1.0.2 10.1.0.5\n"
	const want = "[{10.2.0.9/32 [{10.1.0.4 1023}]} {10.2.0.0/16 [{10.1.0.2 1023} {10.1.0.3 7} {10.1.0.5 1023}]} {0.0.0.0/0 [{10.1.0.1 1023}]}]"
	if got := fmt.Sprint(read(t, text).Routes); got != want {
		t.Error(got)
	}
}

func TestAMistakeInARouteIsPointedAt(t *testing.T) {
	for text, want := range map[string]string{
		"10.2.0.0/16":                          `word 1, "10.2.0.0/16": "via"`,
		"10.2.0.0/16 via":                      `word 2, "via": a gateway must`,
		"10.2.0.0/16 via 10.3.0.0/16 via ::1":  `word 2, "via": a gateway must`,
		"10.2.0.1/16 via 10.1.0.1":             "did you mean 10.2.0.0/16?",
		"10.2.0.0/33 via 10.1.0.1":             `word 1, "10.2.0.0/33"`,
		"via 10.1.0.1":                         `word 1, "via"`,
		"default via 10.1.0.256":               `word 3, "10.1.0.256"`,
		"default via 10.1.0.1:1024":            `word 3, "10.1.0.1:1024"`,
		"default via 10.1.0.1; 10.3.0.0/16 to": `word 4, "10.3.0.0/16"`,
	} {
		if _, err := Read([]string{"PTL_ROUTES=" + text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

package settings

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestAMisspeltNameGetsASuggestion(t *testing.T) {
	for name, want := range map[string]string{
		"PTL_NAL": "PTL_NALS", "ptl_nals": "PTL_NALS", "PTL_TIMOEUT": "PTL_TIMEOUT", "PTL_LOGLEVEL": "PTL_LOG_LEVEL",
		"PTL_IFACE": "PTL_IFACE_NAME", "PTL_KEYFILE": "PTL_KEY_FILE", "PTL_DEBUG": "", "PTL_ENABLE_MEM": "", "PTL_": "",
	} {
		got := read(t, "HOME=/", "PTL_CHECKSUM=on", name+"=1").Unknown
		if !slices.Equal(got, []Unknown{{name, want}}) {
			t.Errorf("%s: %v", name, got)
		}
	}
}

var update = flag.Bool("update", false, "rewrite the table in docs/settings.md")

func TestTheDocsHoldTheTable(t *testing.T) {
	const path, head = "../../docs/settings.md", "| Setting | Default | Meaning |\n|---|---|---|\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	want, _, _ := strings.Cut(string(page), head)
	want += head
	for _, s := range All {
		want += strings.Replace(fmt.Sprintf("| `%s` | `%s` | %s |\n", s.Name, s.Default, s.Help), "`` ", "", 1)
	}
	if *update {
		err = os.WriteFile(path, []byte(want), 0o644)
	} else if string(page) != want {
		t.Error("docs/settings.md is out of date; run go test ./nal/settings -update")
	}
	if err != nil {
		t.Fatal(err)
	}
}

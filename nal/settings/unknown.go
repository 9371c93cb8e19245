package settings

import (
	"slices"
	"strings"
)

// Unknown is a variable that looks like a setting, but is none.
type Unknown struct {
	Name       string `json:"name"`
	Suggestion string `json:"suggestion,omitempty"` // a setting with a name much like it
}

const prefix = "PTL_"

// unknown returns the variables in environ that start with the prefix and are not in All.
func unknown(environ []string) (found []Unknown) {
	for _, pair := range environ {
		name, _, _ := strings.Cut(pair, "=")
		if len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) &&
			!slices.ContainsFunc(All, func(s Setting) bool { return s.Name == name }) {
			found = append(found, Unknown{name, suggest(strings.ToUpper(name[len(prefix):]))})
		}
	}
	return found
}

// suggest returns the setting that is a slip or two away from stem, or that stem
// abbreviates. Other implementations' variables share the prefix, so it is strict.
func suggest(stem string) (best string) {
	const slips, shortest = 2, 3
	least := slips + 1
	for _, s := range All {
		known := s.Name[len(prefix):]
		d := least
		if len(stem) <= len(known)+slips {
			d = distance(stem, known)
		}
		if len(stem) >= shortest && strings.HasPrefix(known, stem) {
			d = min(d, slips)
		}
		if d < least && d < len(known)-1 {
			best, least = s.Name, d
		}
	}
	return best
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

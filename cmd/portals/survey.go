package main

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"portals/nal/status"
)

// patience is how long a process gets to answer.
const patience = 3 * time.Second

// answer is a process's report, or why there is none.
type answer struct {
	*status.Report
	Error string `json:"error,omitempty"`
}

// survey asks every interface of one process, or of all if that is zero.
func survey(process int) ([]answer, error) {
	sources, err := status.Sources()
	sources = slices.DeleteFunc(sources, func(s status.Source) bool { return process != 0 && s.Process != process })
	answers := make([]answer, len(sources))
	var group sync.WaitGroup
	turns := make(chan struct{}, 64) // each takes two descriptors
	for i, s := range sources {
		group.Go(func() {
			turns <- struct{}{}
			defer func() { <-turns }()
			if r, err := s.Ask(patience); err == nil {
				answers[i].Report = r
			} else if !errors.Is(err, status.ErrGone) {
				answers[i] = answer{&status.Report{Process: s.Process, Address: s.Address}, err.Error()}
			}
		})
	}
	group.Wait()
	return slices.DeleteFunc(answers, func(a answer) bool { return a.Report == nil }), err
}

func completeSources(word func(process int, address string) string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) (words []string, _ cobra.ShellCompDirective) {
		if sources, err := status.Sources(); err == nil && len(args) == 0 {
			for _, s := range sources {
				words = append(words, word(s.Process, s.Address))
			}
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}

package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"
)

// The counts that are kept in one place and read in another.
const (
	operations       = "operations: acknowledged"
	requestsRepeated = "operations: sent again"
	startsFailed     = "operations: sent again, after a worker's error"
	workersKilled    = "faults: workers killed"
	workersFrozen    = "faults: workers frozen"
	requestsLost     = "faults: requests lost"
	requestsDelayed  = "faults: requests delayed past a lease"
	repliesLost      = "faults: replies lost"
	keysExpired      = "faults: keys cut off until forgotten"
	connectionsCut   = "faults: database connections cut"
	answersCut       = "faults: database answers lost"
)

// tally counts events by name. Its zero value is ready.
type tally struct {
	mu     sync.Mutex
	counts map[string]int64
}

func (t *tally) add(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int64{}
	}
	t.counts[name]++
}

func (t *tally) get(name string) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[name]
}

type result struct {
	counts     *tally
	took       time.Duration
	evidence   *evidence
	violations map[string][]string // by rule
	prefix     string              // of the tables, which are kept after a violation
}

func (r *result) print(w io.Writer) {
	r.counts.mu.Lock()
	defer r.counts.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(r.counts.counts)) {
		fmt.Fprintf(w, "%9d  %s\n", r.counts.counts[name], name)
	}
	fmt.Fprintf(w, "\nviolations, after %s:\n", r.took.Round(time.Second))
	for _, rule := range rules {
		found := r.violations[rule]
		fmt.Fprintf(w, "%9d  %s\n", len(found), rule)
		for _, violation := range found[:min(len(found), 5)] {
			fmt.Fprintf(w, "%11s- %s\n", "", violation)
		}
	}
	if len(r.violations) > 0 {
		fmt.Fprintf(w, "\nThe tables named %s* were kept.\n", r.prefix)
	}
}

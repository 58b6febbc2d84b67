package providertest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Request is a request that arrived whole. Header and Body are shared with the
// simulator's records and must not be changed.
type Request struct {
	Method string
	Route  string // the path, unescaped
	Query  string
	Header http.Header
	Body   []byte // as on the wire; nil if over the provider's limit
	At     time.Time

	// Key is the wire key of a write, if it has one.
	Key string
	// Attempt counts, from 1, the requests with this key, or else to this route.
	Attempt int
	// Status is the answer's, whether or not the client received it. It is 0
	// until there is an answer, and stays 0 for a lost request.
	Status int
	// Lost tells that a fault lost the request or its answer.
	Lost bool
}

type requestLog struct {
	mu     sync.Mutex
	all    []Request
	latest map[string]int // by key or route
	grown  chan struct{}  // non-nil while somebody waits
}

// add numbers r's attempt and returns its place in the log.
func (l *requestLog) add(r *Request) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.latest == nil {
		l.latest = map[string]int{}
	}
	name := cmp.Or(r.Key, r.Route)
	var previous Request
	if i, ok := l.latest[name]; ok {
		previous = l.all[i]
	}
	r.Attempt = previous.Attempt + 1
	// Retries share one copy of their bytes, and no copy keeps a read buffer's slack.
	if bytes.Equal(r.Body, previous.Body) {
		r.Body = previous.Body
	} else {
		r.Body = bytes.Clone(r.Body)
	}
	l.latest[name] = len(l.all)
	l.all = append(l.all, *r)
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
	return len(l.all) - 1
}

func (l *requestLog) finish(entry, status int, lost bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all[entry].Status, l.all[entry].Lost = status, lost
}

func (l *requestLog) snapshot() []Request {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.all)
}

// watch returns the log's length and a channel that closes when it grows.
func (l *requestLog) watch() (int, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return len(l.all), l.grown
}

// Requests returns every write that arrived, in order, whatever became of it.
func (s *Server) Requests() []Request { return s.writes.snapshot() }

// Reads returns every look-up and token request that arrived, in order.
func (s *Server) Reads() []Request { return s.reads.snapshot() }

// WaitRequests returns once n writes have arrived in all. They may not have
// been processed yet; Fault.StallAfter gives that moment.
func (s *Server) WaitRequests(ctx context.Context, n int) error {
	for {
		seen, grown := s.writes.watch()
		if seen >= n {
			return nil
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return fmt.Errorf("providertest: %d of %d writes arrived: %w", seen, n, ctx.Err())
		}
	}
}

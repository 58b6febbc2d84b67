package providertest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// Fault is what goes wrong with one request. The zero Fault lets it through.
// Fields combine, and take effect in the order in which they are declared.
type Fault struct {
	// Latency delays the request, in real time.
	Latency time.Duration
	// StallBefore holds the request before the provider sees it. Once released
	// it is processed, even if the client has given up.
	StallBefore *Gate
	// LoseRequest closes the connection without processing the request.
	LoseRequest bool
	// Throttle answers the provider's 429 without processing the request, with
	// this wait, rounded up to seconds, as Retry-After.
	Throttle time.Duration
	// Reply, if it has a status, is answered without processing the request.
	Reply Reply
	// StallDuring holds the request with its idempotency key taken and nothing
	// issued yet, so Aster and DraftAPI answer a repeat with "in progress".
	StallDuring *Gate
	// Crash processes the request and then fails with the provider's own 500.
	// Aster stores no 5xx, so a repeat runs again although the document exists.
	Crash bool
	// ReplyAfter, if it has a status, replaces the answer of a request that was
	// processed and stored normally, as a gateway's 502 does.
	ReplyAfter Reply
	// StallAfter holds the answer of a request that was processed.
	StallAfter *Gate
	// LoseReply closes the connection instead of sending the answer.
	LoseReply bool
}

type faultPlan struct {
	mu            sync.Mutex
	queue         []Fault
	writes, reads func(Request) Fault
}

// Inject queues faults for the next writes, one each, in order of arrival.
// Look-ups and token requests are not writes.
func (s *Server) Inject(faults ...Fault) {
	s.faults.mu.Lock()
	defer s.faults.mu.Unlock()
	s.faults.queue = append(s.faults.queue, faults...)
}

// SetFaults lets choose pick the fault of each write for which Inject has
// queued none; nil ends that. It is called for one request at a time, and may
// read the records but not change the faults.
func (s *Server) SetFaults(choose func(Request) Fault) {
	s.faults.mu.Lock()
	defer s.faults.mu.Unlock()
	s.faults.writes = choose
}

// SetReadFaults is SetFaults for look-ups and token requests.
func (s *Server) SetReadFaults(choose func(Request) Fault) {
	s.faults.mu.Lock()
	defer s.faults.mu.Unlock()
	s.faults.reads = choose
}

// admit logs a call and picks its fault in one step, so that a test that has
// seen a request cannot inject a fault into it by accident.
func (s *Server) admit(log *requestLog, c *call, write bool) (entry int) {
	p := &s.faults
	p.mu.Lock()
	defer p.mu.Unlock()
	entry = log.add(&c.Request)
	switch {
	case write && len(p.queue) > 0:
		c.fault, p.queue = p.queue[0], p.queue[1:]
	case write && p.writes != nil:
		c.fault = p.writes(c.Request)
	case !write && p.reads != nil:
		c.fault = p.reads(c.Request)
	}
	return entry
}

// RandomLoss returns a function for SetFaults that loses the given shares, from
// 0 to 1, of requests and of replies. The choice depends only on the seed and on
// the request's route, key and attempt, so a seed repeats under any scheduling.
func RandomLoss(seed uint64, requests, replies float64) func(Request) Fault {
	return func(r Request) Fault {
		digest := sha256.Sum256(fmt.Appendf(nil, "%d %q %q %d", seed, r.Route, r.Key, r.Attempt))
		x := rand.New(rand.NewChaCha8(digest)).Float64()
		return Fault{LoseRequest: x < requests, LoseReply: x >= requests && x < requests+replies}
	}
}

// Gate holds any number of stalled requests until it is released.
type Gate struct {
	arrived, released context.Context
	arrive, release   context.CancelFunc
}

// NewGate returns a closed gate for the Stall fields of a Fault.
func NewGate() *Gate {
	var g Gate
	g.arrived, g.arrive = context.WithCancel(context.Background())
	g.released, g.release = context.WithCancel(context.Background())
	return &g
}

// Wait returns once a request has reached the gate.
func (g *Gate) Wait(ctx context.Context) error {
	select {
	case <-g.arrived.Done():
		return nil
	case <-ctx.Done():
		return fmt.Errorf("providertest: no request reached the gate: %w", ctx.Err())
	}
}

// Release opens the gate for good. It may be called more than once.
func (g *Gate) Release() { g.release() }

// pass waits at the gate, if there is one, and reports false if ctx ended first.
func (g *Gate) pass(ctx context.Context) bool {
	if g == nil {
		return true
	}
	g.arrive()
	select {
	case <-g.released.Done():
		return true
	case <-ctx.Done():
		return false
	}
}

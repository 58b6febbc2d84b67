package saga

import (
	"time"

	"github.com/folio/folio/saga/internal/journal"
	"github.com/folio/folio/saga/internal/queue"
)

// Retry is a policy of exponential backoff with jitter. Its zero value waits
// 1 second, doubles that up to 1 minute, and parks the run after 400 attempts,
// which is about six hours.
type Retry struct {
	// Attempts is how many failures park the run. With 1, a call of Do that
	// may have happened is never repeated: not after a crash, nor by Engine.Retry.
	Attempts int
	// Initial is the first delay, and Max the longest.
	Initial, Max time.Duration
}

// Limit bounds the attempts that one process makes. A run that would wait
// long for its turn goes back to the store, and so holds up no other.
type Limit struct {
	// Name makes every step with that name share one limit, which the first
	// of them to run defines. A delay that any of them is asked for, such as a
	// Retry-After, then holds back all. Without it a step has its own limit.
	Name string
	// Concurrency is how many attempts may be under way. The default is half
	// of Config.MaxRuns, so that one dead destination cannot take every slot.
	Concurrency int
	// Rate is how many attempts may start each second. Zero is no limit.
	Rate float64
}

func (t *task) enterGate() error {
	x, e := t.x, t.x.engine
	gate, patience := e.gates.Get(queue.Limit(t.limit), t.Name), time.Second
	if t.run.depth > 0 {
		patience *= 10 // it has to replay every branch when it comes back
	}
	if gate.Enter(e.draining, patience) {
		t.gate = gate
		return nil
	}
	// A run's branches come back together, so they take one turn between them.
	return x.suspend(locked(x, func(*journal.Journal) journal.Instant {
		if x.turns == nil {
			x.turns = map[*queue.Gate]journal.Instant{}
		}
		if x.turns[gate] == 0 {
			x.turns[gate] = e.now().Add(gate.Turn())
		}
		return x.turns[gate]
	}), nil)
}

func (t *task) leaveGate(kept time.Duration) {
	if t.gate != nil {
		t.gate.Leave(kept)
		t.gate = nil
	}
}

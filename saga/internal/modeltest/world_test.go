package modeltest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
)

const keyLifetime = 24 * time.Hour

var errNetwork = errors.New("the connection broke")

// world is the other side of every step. It keeps its own record of what
// happened, and checks the promises that concern a single request.
type world struct {
	trial *trial

	mu      sync.Mutex
	calls   int
	effects map[string]*record
}

type record struct {
	request  string // the key and the input
	attempts []string
	underWay int
	at       time.Time // when it happened
	where    string    // at which destination
	owner    string    // the run that made it happen
}

func (w *world) read(name string) record {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r := w.effects[name]; r != nil {
		return *r
	}
	return record{}
}

func (w *world) happened(name string) bool { return !w.read(name).at.IsZero() }
func (w *world) owner(name string) string  { return w.read(name).owner }

func destination(call *saga.Call) string { return fmt.Sprint(call.Now.Unix()) }

// request is one call of a node's step, or of its undo.
func (w *world) request(ctx context.Context, call *saga.Call, n *node, name, input string) error {
	t := w.trial
	if t.isDead(call.Engine()) {
		return errDead
	}
	w.checkJournal(call, n, name)
	what := w.receive(call, n, name, input)
	t.logf("%s calls %s, attempt %d %s", call.Run.Key, name, call.Attempt, what)
	land := func() error { return w.land(call.Run.Key, destination(call), n, name) }
	later := func(d time.Duration) <-chan error {
		w.count(name, 1)
		landed := make(chan error, 1)
		t.background.Go(func() {
			time.Sleep(d)
			landed <- land()
			w.count(name, -1)
		})
		return landed
	}

	switch what {
	case busy:
		return saga.Later(0, errNetwork)
	case busyForADay:
		return saga.Later(keyLifetime, errNetwork)
	case pending:
		return &saga.Error{Kind: saga.KindPending, After: time.Minute}
	case badToken:
		return saga.Park("bad_token", errNetwork)
	case lostRequest:
		return errNetwork
	case lostReply:
		_ = land()
		return errNetwork
	case panics:
		_ = land()
		panic("after the effect")
	case landsLate:
		deadline, _ := ctx.Deadline()
		later(time.Until(deadline) - time.Millisecond)
		return errNetwork
	case slow:
		deadline, _ := ctx.Deadline()
		select {
		case err := <-later(min(3*lease, time.Until(deadline)-time.Millisecond)):
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return land()
}

func (w *world) count(name string, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.effects[name].underWay += n
}

// checkJournal checks that the attempt was written before it was sent, and that
// nothing is undone while an outcome is unknown.
func (w *world) checkJournal(call *saga.Call, n *node, name string) {
	t, undo := w.trial, name != n.name
	run, err := t.observer.Inspect(context.Background(), call.Run.Saga, keys.Custom(call.Run.Key))
	if err != nil {
		t.failf("%s was sent by a run that is not stored: %v", name, err)
		return
	}
	written := false
	for _, s := range run.Steps {
		written = written || effectName(s) == name && s.Attempts >= call.Attempt
		if undo && effectName(s)[0] == 'n' && (s.State == "unknown" || s.State == "running") && t.node(s.Name).kind == effect {
			t.failf("%s was sent while %s is %s", name, s.Name, s.State)
		}
	}
	if !written {
		t.failf("attempt %d of %s was sent before it was written", call.Attempt, name)
	}
}

func effectName(s saga.StepReport) string {
	if s.Undo {
		return "undo-" + s.Name
	}
	return s.Name
}

// receive notes a request, and returns what befalls it.
func (w *world) receive(call *saga.Call, n *node, name, input string) mishap {
	w.mu.Lock()
	defer w.mu.Unlock()
	t, request, attempt := w.trial, fmt.Sprint(call.Key, " ", input), fmt.Sprint(call.Run.Key, call.Attempt)
	if w.effects[name] == nil {
		w.effects[name] = &record{request: request}
	}
	r := w.effects[name]
	if r.request != request {
		t.failf("%s was sent as %q, then as %q", name, r.request, request)
	}
	if slices.Contains(r.attempts, attempt) {
		t.failf("attempt %d of %s was sent twice", call.Attempt, name)
	}
	r.attempts = append(r.attempts, attempt)
	if w.calls++; w.calls == t.cancelAt {
		t.background.Go(t.cancel)
	}
	script := n.script
	if name != n.name {
		script = n.undoScript
	}
	if len(r.attempts) > len(script) {
		return ""
	}
	return script[len(r.attempts)-1]
}

// land carries a request out.
func (w *world) land(run, where string, n *node, name string) error {
	t, undo := w.trial, name != n.name
	if n.fails && !undo {
		return &saga.Error{Kind: saga.KindRejected, Code: "refused", Settles: n.settles}
	}
	w.mu.Lock()
	r := w.effects[name]
	earlier, moved := r.at, r.where != where
	if earlier.IsZero() {
		r.at, r.owner, r.where = time.Now(), run, where
	}
	w.mu.Unlock()

	switch {
	case earlier.IsZero():
		t.logf("%s happens", name)
		if run != rivalKey.String() {
			w.checkOrder(n, undo)
		} else if undo {
			t.failf("the rival undid %s", n.name)
		}
	case n.guard == oneAttempt, n.guard == movingKey && moved && !undo, n.guard == expiringKey && time.Since(earlier) >= keyLifetime:
		t.failf("%s happened twice", name)
	}
	return nil
}

// checkOrder checks that effects follow the program, and undos its reverse.
func (w *world) checkOrder(n *node, undo bool) {
	t := w.trial
	if undo && w.owner(n.name) != runKey(n).String() {
		t.failf("%s was undone, and its run never did it", n.name)
	}
	for _, before := range n.after {
		if before.kind == effect && !before.fails && !w.happened(before.name) {
			t.failf("%s came before %s", n.name, before.name)
		}
		for _, m := range walk(before) {
			// A child that failed has undone its own steps, and the saga may go on.
			if m.run == before.run && w.happened(undoOf(m)) {
				t.failf("%s was undone while %s was still to be done or undone", m.name, n.name)
			}
		}
	}
}

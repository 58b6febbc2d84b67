package saga

import (
	"context"
	"time"
)

// Sleep suspends the run for d from when it first gets here. A sleeping run
// holds no goroutine and no lease. The timer is a step with the given name,
// so each turn of a loop needs a name of its own: a repeat parks the run.
func (r *Run) Sleep(name string, d time.Duration) error {
	if r.hasReached(name) {
		cause := parkf(codeKeyRepeated, "the timer was reached twice, and would not wait again; give each its own name")
		cause.Step = name
		return r.fail(cause)
	}
	_, err := Step[time.Duration, struct{}]{
		Name: name, Local: true,
		Do: func(_ context.Context, call *Call, d time.Duration) (struct{}, error) {
			if left := call.Began.Add(d).Sub(call.Now); left > 0 {
				return struct{}{}, &Error{Kind: KindPending, Code: "sleeping", After: left}
			}
			return struct{}{}, nil
		},
	}.Call(r, d)
	return err
}

func (r *Run) hasReached(name string) bool {
	r.x.mu.Lock()
	defer r.x.mu.Unlock()
	s := r.x.journal.named[stepName{name: name, key: r.key.String()}]
	return s != nil && s.reached != nil
}

package sagatest_test

import (
	"context"
	"slices"
	"sync"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/sagatest"
)

// fakeAPI carries out each request once for its key.
type fakeAPI struct {
	mu  sync.Mutex
	log []sagatest.Effect
}

func (a *fakeAPI) record(e sagatest.Effect) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Contains(a.log, e) {
		a.log = append(a.log, e)
	}
}

func (a *fakeAPI) do(step, key string) string {
	a.record(sagatest.Effect{Step: step, Key: key})
	return "ok"
}

func (a *fakeAPI) effects() []sagatest.Effect {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.log)
}

type (
	step     = saga.Step[string, string]
	testCase = sagatest.Case[string, string]
)

// step returns a correct step with an undo.
func (a *fakeAPI) step(name string) step {
	return step{
		Name: name,
		Do: func(_ context.Context, call *saga.Call, _ string) (string, error) {
			return a.do(name, call.Key.String()), nil
		},
		Undo: func(_ context.Context, call *saga.Call, _, _ string) error {
			a.record(sagatest.Effect{Step: name, Key: call.Key.String(), Undo: true})
			return nil
		},
	}
}

// byOrder returns a step that uses its input as the key, at a service that
// drops a request under any key that it has seen.
func (a *fakeAPI) byOrder(name string) step {
	return step{Name: name, Final: true, Do: func(_ context.Context, _ *saga.Call, order string) (string, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if !slices.ContainsFunc(a.log, func(e sagatest.Effect) bool { return e.Key == order }) {
			a.log = append(a.log, sagatest.Effect{Step: name, Key: order})
		}
		return "ok", nil
	}}
}

func (*fakeAPI) query(name string) step {
	return step{Name: name, Do: func(context.Context, *saga.Call, string) (string, error) { return "ok", nil }}
}

func inOrder(steps ...step) func(*saga.Run, string) (string, error) {
	return func(r *saga.Run, in string) (out string, err error) {
		for _, s := range steps {
			if out, err = s.Call(r, in); err != nil {
				break
			}
		}
		return out, err
	}
}

func caseOf(run func(*saga.Run, string) (string, error)) testCase {
	return testCase{Saga: saga.Define("checkout", keys.Order, run), Input: "1042"}
}

package steps

import (
	"sync"
	"weak"

	"github.com/folio/folio/saga"
)

// memo belongs to one Step, and remembers records that never change once they
// are stored. That saves a read for each document, and cannot go stale.
type memo[T any] struct{ values sync.Map }

type memoKey struct {
	engine       weak.Pointer[saga.Engine]
	tenant, name string
}

func (m *memo[T]) get(call *saga.Call, name string) (value T, found bool) {
	stored, _ := m.values.Load(memoKey{weak.Make(call.Engine()), call.Run.Tenant, name})
	value, found = stored.(T)
	return value, found
}

func (m *memo[T]) put(call *saga.Call, name string, value T) {
	m.values.LoadOrStore(memoKey{weak.Make(call.Engine()), call.Run.Tenant, name}, value)
}

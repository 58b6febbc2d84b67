package saga

import (
	"context"
	"maps"
	"time"
)

// Each working process announces its sagas now and then, so that an operator
// can tell a run that nobody will ever pick up from one that is merely waiting.
const (
	announceEvery = 20 * time.Second
	announceFor   = 3 * announceEvery
)

var registry = Table[map[string]instant]{Name: "folio.sagas"}

func (e *Engine) announce(ctx context.Context) error {
	return e.Update(WithTenant(ctx, ""), func(tx *Tx) error {
		previous, _, err := registry.Get(tx, "all")
		if err != nil {
			return err
		}
		now := e.now()
		until := map[string]instant{}
		maps.Copy(until, previous)
		maps.DeleteFunc(until, func(_ string, at instant) bool { return at < now })
		for _, name := range e.names {
			until[name] = now.add(announceFor)
		}
		return registry.Put(tx, "all", until)
	})
}

// registered returns a test for whether any live process has a saga.
func (e *Engine) registered(ctx context.Context) (func(saga string) bool, error) {
	if err := e.clock.sync(ctx, e.config.Store); err != nil {
		return nil, err
	}
	found, err := registry.Read(WithTenant(ctx, ""), e, "all")
	now := e.now()
	return func(saga string) bool {
		return e.sagas[saga] != nil && e.working.Load() > 0 || found["all"][saga] > now
	}, err
}

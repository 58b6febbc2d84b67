package steps

import (
	"context"
	"errors"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps/internal/park"
)

// awaitTurn holds a document of a strict series back until the one before it
// has arrived. Each waits on its neighbour's record, so no record is hot, and
// an arrival wakes one run.
var awaitTurn = saga.Step[Number, struct{}]{
	Name: "await-turn", Private: true, Local: true,
	Key: func(n Number) keys.Key { return n.Key },
	Do: func(ctx context.Context, call *saga.Call, n Number) (struct{}, error) {
		for {
			ahead, err := NewLedger(call.Engine()).blocker(ctx, n)
			if err == nil && ahead != nil {
				err = call.Update(func(tx *saga.Tx) error { return waitBehind(tx, n, ahead) })
			}
			if !errors.Is(err, errMovedOn) {
				return struct{}{}, err
			}
		}
	},
}

var errMovedOn = errors.New("the document ahead has arrived or been voided since it was read")

func waitBehind(tx *saga.Tx, n Number, ahead *storedEntry) error {
	own, err := openDocument(tx, n.Key)
	if err != nil {
		return err
	}
	if doc := own.get(n.Key); doc == nil || doc.Status == Void {
		return nil // the send says why it cannot be made
	}
	other, err := openDocument(tx, ahead.Key)
	if err != nil {
		return err
	}
	if holder := other.numberOwner(ahead.Key); holder == nil || holder.Status == Void || other.numberArrived(holder) {
		return errMovedOn
	}
	return wait(tx, time.Hour, "not_its_turn", "it waits for %s, which has an earlier number of series %s and is %s", ahead.Key, n.Series, ahead.Status)
}

// blocker returns the nearest document before n that is not void, unless that
// has arrived, as everything before it then has too.
func (l Ledger) blocker(ctx context.Context, n Number) (*storedEntry, error) {
	name := sequence(n.Series, n.Year)
	for counter := n.Counter - 1; counter > 0; counter-- {
		taken, _, err := l.engine.Numbers(ctx, saga.NumberQuery{Sequence: name, After: counter - 1, Limit: 1})
		if err != nil {
			return nil, err
		}
		if len(taken) == 0 || taken[0].Value != counter {
			c, err := l.storedBook(ctx, name)
			if err != nil {
				return nil, err
			}
			if seed, ok := c.seedAt(counter); ok {
				counter = seed.After + 1
				continue
			}
			return nil, park.NumberUnexplained.Errorf("number %d of series %s is missing from the store", counter, n.Series)
		}
		key, err := keys.Parse(taken[0].Key)
		if err != nil {
			return nil, err
		}
		all, err := l.revisions(ctx, key)
		switch holder := all.numberOwner(key); {
		case err != nil:
			return nil, err
		case holder == nil:
			return nil, park.NumberUnexplained.Errorf("number %d of series %s has no document", counter, n.Series)
		case all.numberArrived(holder):
			return nil, nil
		case holder.Status != Void:
			return holder, nil
		}
	}
	return nil, nil
}

package saga

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/folio/folio/saga/driver"
)

// Tx is an optimistic transaction on one tenant's tables and sequences. A
// function that is given one must have no other effect, as it is called again
// whenever a record turns out to differ from what it saw.
//
// It commits only if no record that it wrote has changed meanwhile. A record
// that it only read was current during the call; write it back to make sure
// that it still is at the commit.
type Tx struct {
	stage   *stage
	seen    map[string][]byte
	guessed []string
	puts    map[string]cell
	numbers []allocation
	seeds   []driver.Seed
	wake    []RunID
	run     *driver.RunWrite // an operator's change to a run that no process owns
}

type allocation struct {
	asked Number
	into  *Number
}

// Update runs f as a transaction outside any run, for the context's tenant.
// After an error that is not f's own, it may or may not have committed.
func (e *Engine) Update(ctx context.Context, f func(*Tx) error) error {
	tenant, err := tenantOf(ctx)
	if err == nil {
		err = e.clock.sync(ctx, e.config.Store)
	}
	for try := 0; err == nil; try++ {
		s := newStage(e, tenant, &recordCache{}, nil)
		s.ctx = ctx
		if err = s.run(f); err != nil || s.empty() {
			break
		}
		var applied driver.Applied
		if applied, err = e.store.commit(ctx, s.write()); err != nil {
			break
		}
		if !errors.Is(applied.Err, driver.ErrContended) {
			if applied.Err == nil {
				s.committed(applied)
			}
			return applied.Err
		}
		contend(ctx, try)
		err = ctx.Err()
	}
	return err
}

// Now returns the time on the store's clock.
func (tx *Tx) Now() time.Time { return tx.stage.engine.clock.now() }

// Wait returns an error that, as a step's outcome, suspends it until a record
// that this function has read changes, or for at most d. The step is then
// attempted again, and no retry is used up.
func (tx *Tx) Wait(d time.Duration) error {
	return &Error{Kind: KindPending, After: d, watched: maps.Clone(tx.seen)}
}

// Next takes the next value of a sequence for a key, unless the key has one.
// The value is filled in when the transaction has committed. If it would pass
// last, which is 0 for no end, the commit fails with ErrExhausted.
func (tx *Tx) Next(sequence, key string, last int64) (*int64, error) {
	number, err := tx.Take(Number{Sequence: sequence, Key: key, Value: last})
	if err != nil {
		return nil, err
	}
	return &number.Value, nil
}

// Take is Next for a number with a date. n.Value is the last value allowed. The
// result's At is n.At, unless the sequence has given a later date, which it
// then repeats: dates never go back as values rise, whatever the process.
func (tx *Tx) Take(n Number) (*Number, error) {
	name, err := sequenceName(tx.stage.tenant, n.Sequence)
	if n.Key == "" {
		err = errors.New("saga: a number needs a key")
	}
	if err = errors.Join(err, driver.CheckText("key", n.Key, 1200)); err != nil {
		return nil, err
	}
	tx.numbers = append(tx.numbers, allocation{asked: Number{Sequence: name, Key: n.Key, Value: n.Value, At: n.At}, into: &n})
	return &n, nil
}

// Seed moves a sequence's counter forward, so that its next value is to+1. It
// returns where the counter stood, and does nothing if that is at or past to.
func (tx *Tx) Seed(sequence string, to int64) (from int64, err error) {
	name, err := sequenceName(tx.stage.tenant, sequence)
	if err != nil {
		return 0, err
	}
	from, err = fetch(tx.stage, func(ctx context.Context) (int64, error) {
		_, last, err := tx.stage.engine.store.Numbers(ctx, NumberQuery{Sequence: name})
		return last, err
	})
	for _, earlier := range slices.Concat(tx.stage.seeds, tx.seeds) {
		if earlier.Sequence == name {
			from = earlier.To // it is applied first, in the same write
		}
	}
	if err == nil && to > from {
		tx.seeds = append(tx.seeds, driver.Seed{Sequence: name, From: from, To: to})
	}
	return from, err
}

// Numbers reads a sequence of the context's tenant: the allocations that match,
// by ascending value, and the counter.
func (e *Engine) Numbers(ctx context.Context, query NumberQuery) (numbers []Number, last int64, err error) {
	tenant, err := tenantOf(ctx)
	if err != nil {
		return nil, 0, err
	}
	sequence := query.Sequence
	query.Sequence, err = sequenceName(tenant, sequence)
	if err = errors.Join(err, driver.CheckText("key", query.Key, 1200)); err != nil {
		return nil, 0, err
	}
	if numbers, last, err = e.store.Numbers(ctx, query); err != nil {
		return nil, 0, fmt.Errorf("saga: reading the sequence %s: %w", sequence, err)
	}
	for i := range numbers {
		numbers[i].Sequence = sequence
	}
	return numbers, last, nil
}

func sequenceName(tenant, sequence string) (string, error) {
	if sequence == "" {
		return "", errors.New("saga: a sequence has no name")
	}
	return tenant + separator + sequence, driver.CheckText("sequence name", sequence, 512)
}

// cell returns a record as this transaction sees it.
func (tx *Tx) cell(key string) (cell, error) {
	if c, ok := tx.puts[key]; ok {
		return c, nil
	}
	c, guessed, err := tx.stage.cell(key)
	if guessed {
		tx.guessed = append(tx.guessed, key)
	}
	return c, err
}

func (tx *Tx) read(key string) ([]byte, error) {
	c, err := tx.cell(key)
	if _, own := tx.puts[key]; err == nil && !own {
		if tx.seen == nil {
			tx.seen = map[string][]byte{}
		}
		tx.seen[key] = c.value
	}
	return c.value, err
}

// write stores a value, and wakes the steps that wait for it to change.
func (tx *Tx) write(key string, value []byte) error {
	c, err := tx.cell(key)
	if err != nil {
		return err
	}
	if string(c.value) != string(value) {
		tx.wake = append(tx.wake, c.watchingRuns()...)
		c = cell{value: value, version: c.version}
	}
	tx.set(key, c)
	return nil
}

func (tx *Tx) set(key string, c cell) {
	if tx.puts == nil {
		tx.puts = map[string]cell{}
	}
	tx.puts[key] = c
}

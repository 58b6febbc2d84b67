package saga

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/folio/folio/saga/driver"
)

// recordCache holds the records that one execution last saw or wrote.
type recordCache struct {
	cells map[string]cell
	// guess takes an unseen record to be absent. A new run mostly creates its
	// records, and a wrong guess is caught by the compare-and-set.
	guess bool
}

func (c *recordCache) set(key string, value cell) {
	if c.cells == nil {
		c.cells = map[string]cell{}
	}
	c.cells[key] = value
}

func (c *recordCache) forget(records []driver.Record) {
	c.guess = false
	for _, r := range records {
		delete(c.cells, r.Key)
	}
}

// stage gathers the transactions of one write. It reads the store only for
// what the write's own compare-and-set will not verify.
type stage struct {
	engine *Engine
	tenant string
	cache  *recordCache
	x      *execution      // nil outside a run
	ctx    context.Context // set outside a run
	broken error           // the store failed, so no transaction's outcome counts

	fresh    map[string]bool // read from the store for this write
	puts     map[string]cell
	numbers  []allocation
	seeds    []driver.Seed
	wake     []RunID
	runWrite *driver.RunWrite
}

func newStage(e *Engine, tenant string, cache *recordCache, x *execution) *stage {
	return &stage{engine: e, tenant: tenant, cache: cache, x: x}
}

// run calls f until its outcome rests on no unverified record.
func (s *stage) run(f func(*Tx) error) error {
	if f == nil {
		return nil
	}
	for {
		tx := &Tx{stage: s}
		err := guard(func() error { return f(tx) })
		unverified := slices.DeleteFunc(tx.guessed, func(key string) bool {
			_, written := tx.puts[key]
			return written && err == nil
		})
		changed := s.load(unverified)
		switch {
		case s.broken != nil:
			return s.broken
		case changed:
			continue
		case err != nil:
			return err
		}
		if s.puts == nil {
			s.puts = tx.puts
		} else {
			maps.Copy(s.puts, tx.puts)
		}
		s.runWrite = tx.run
		s.numbers, s.seeds, s.wake = append(s.numbers, tx.numbers...), append(s.seeds, tx.seeds...), append(s.wake, tx.wake...)
		return nil
	}
}

func (s *stage) cell(key string) (c cell, guessed bool, err error) {
	if c, ok := s.puts[key]; ok {
		return c, false, nil
	}
	c, cached := s.cache.cells[key]
	if !cached && !s.cache.guess {
		s.load([]string{key})
		c = s.cache.cells[key]
	}
	return c, !s.fresh[key], s.broken
}

// load reads records, and reports whether any differs from what was assumed.
func (s *stage) load(keys []string) (changed bool) {
	if len(keys) == 0 || s.broken != nil {
		return false
	}
	records, _ := fetch(s, func(ctx context.Context) ([]driver.Record, error) { return s.engine.store.records(ctx, keys) })
	if s.fresh == nil {
		s.fresh = map[string]bool{}
	}
	for i, r := range records {
		changed = changed || r.Version != s.cache.cells[keys[i]].version
		s.cache.set(keys[i], cellOf(r))
		s.fresh[keys[i]] = true
	}
	return changed
}

// fetch reads the store for a transaction, and remembers a failure.
func fetch[T any](s *stage, read func(context.Context) (T, error)) (v T, err error) {
	if s.x != nil {
		v, err = persist(s.x, read)
	} else {
		v, err = read(s.ctx)
	}
	if err != nil {
		s.broken = err
	}
	return v, err
}

func (s *stage) empty() bool { return len(s.puts)+len(s.numbers)+len(s.seeds)+len(s.wake) == 0 }

func (s *stage) write() driver.Write {
	w := driver.Write{Run: s.runWrite, Seeds: s.seeds, Wake: s.wake}
	for key, c := range s.puts {
		w.Records = append(w.Records, c.record(key))
	}
	for _, n := range s.numbers {
		w.Numbers = append(w.Numbers, n.asked)
	}
	return w
}

func (s *stage) committed(applied driver.Applied) {
	for key, c := range s.puts {
		c.version++
		s.cache.set(key, c)
	}
	for i, n := range s.numbers {
		n.into.Value, n.into.At = applied.Numbers[i], applied.Dates[i]
	}
	if len(s.wake) > 0 || s.runWrite != nil {
		s.engine.alarm.set(0)
	}
}

// contend spreads out the writers of one busy record.
func contend(ctx context.Context, try int) {
	if try > 1 {
		pause(ctx, rand.N(time.Millisecond<<min(try-2, 6)))
	}
}

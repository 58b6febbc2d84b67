package bunstore

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/folio/folio/saga/driver"
)

const (
	// usualWait is longer than a healthy commit holds a lock. One that is held for
	// longer belongs to an application's open transaction or to a frozen process.
	usualWait = 250 * time.Millisecond
	// Such a lock is likely to be there for the next batches too. So for
	// blockedSpell, they wait only briefly before they set its writes aside.
	briefWait    = 2 * time.Millisecond
	blockedSpell = 5 * time.Second
)

// commitUnblocked commits a batch, less the writes that would have to wait long
// for a lock. It refuses those with driver.ErrBlocked.
func (s *Store) commitUnblocked(ctx context.Context, batch []item) error {
	if s.guest != nil { // the application decides how long its transaction waits
		return s.commit(ctx, batch)
	}
	bounded := &Store{database: s.database, lockWait: usualWait}
	if last := s.lastBlocked.Load(); last != nil && time.Since(*last) < blockedSpell {
		bounded.lockWait = briefWait
	}
	if err := bounded.commit(ctx, batch); !bounded.gaveUp(err) {
		return err
	}
	if bounded.lockWait == usualWait {
		s.lastBlocked.Store(new(time.Now()))
	}
	bounded.lockWait = briefWait
	batch, err := s.withoutLockedCounters(ctx, batch)
	if err != nil {
		return err
	}
	return bounded.bisect(ctx, batch)
}

// gaveUp reports whether an error comes from the end of lockWait.
func (s *Store) gaveUp(err error) bool { return err != nil && s.lockWait > 0 && s.dialect.blocked(err) }

// bisect finds the blocked writes by trying, since no query shows a row that
// another transaction has inserted and not yet committed.
func (s *Store) bisect(ctx context.Context, batch []item) error {
	if err := s.commit(ctx, batch); !s.gaveUp(err) {
		return err
	}
	if len(batch) == 1 {
		*batch[0].applied = driver.Applied{Err: driver.ErrBlocked}
		return nil
	}
	if err := s.bisect(ctx, batch[:len(batch)/2]); err != nil {
		return err
	}
	return s.bisect(ctx, batch[len(batch)/2:])
}

// withoutLockedCounters refuses at one stroke the writes that need a locked
// counter, of which there may be hundreds, and returns the others.
func (s *Store) withoutLockedCounters(ctx context.Context, batch []item) ([]item, error) {
	sequences := asText(slices.Collect(maps.Keys(needsOf(batch).takers)))
	if len(sequences) == 0 {
		return batch, nil
	}
	const counters = "SELECT series FROM folio_counters /*! FORCE INDEX (PRIMARY) */ WHERE series IN (%s)"
	all, err := among(ctx, s, scanOne[string], counters, sequences)
	if err != nil {
		return nil, err
	}
	free, err := among(ctx, s, scanOne[string], counters+s.dialect.syntax().lockFree, sequences)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(batch), func(it item) bool {
		locked := slices.ContainsFunc(it.Numbers, func(n driver.Number) bool {
			return slices.Contains(all, n.Sequence) && !slices.Contains(free, n.Sequence)
		})
		if locked {
			*it.applied = driver.Applied{Err: driver.ErrBlocked}
		}
		return locked
	}), nil
}

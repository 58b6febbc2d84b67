package bunstore

import (
	"context"
	"errors"
	"slices"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/internal/rules"
)

// maxTransaction bounds the payload that several writes put in one transaction,
// and so the memory that it takes at both ends.
const maxTransaction = 16 << 20

// Commit implements driver.Store.
func (s *Store) Commit(ctx context.Context, writes []driver.Write) ([]driver.Applied, error) {
	applied := make([]driver.Applied, len(writes))
	var batch []item
	size := 0
	for i := range writes {
		w := &writes[i]
		if applied[i].Err = rules.Check(w); applied[i].Err != nil {
			continue
		}
		if size += w.Size(); size > maxTransaction {
			if err := s.commitUnblocked(ctx, batch); err != nil {
				return nil, err
			}
			batch, size = nil, w.Size()
		}
		batch = append(batch, item{w, &applied[i]})
	}
	if err := s.commitUnblocked(ctx, batch); err != nil {
		return nil, err
	}
	if s.guest != nil && slices.ContainsFunc(applied, func(a driver.Applied) bool { return a.Err != nil }) {
		s.guest.behind.Store(true)
	}
	return applied, nil
}

// item is a write and the place for its outcome.
type item struct {
	*driver.Write
	applied *driver.Applied
}

// commit first writes without reading, on the guess that every row is as the
// batch expects, which nearly always holds. Each change is guarded by what it
// assumed, so a wrong guess changes nothing, and the rows are then read under
// locks to learn which writes to refuse.
func (s *Store) commit(ctx context.Context, batch []item) error {
	if len(batch) == 0 {
		return nil
	}
	p := newPlan()
	err := errMissed
	if p.guess(batch, &s.counters) {
		err = s.transact(ctx, writeOnly, p.write)
	}
	if errors.Is(err, errMissed) {
		err = s.transact(ctx, readAndWrite, func(ctx context.Context, tx *Store) error {
			p = newPlan()
			if err := p.load(ctx, tx, batch); err != nil {
				return err
			}
			for _, it := range batch {
				p.apply(it)
			}
			return p.write(ctx, tx)
		})
	}
	if err == nil {
		s.counters.remember(p.countersNow())
	}
	return err
}

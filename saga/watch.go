package saga

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/folio/folio/saga/driver"
)

// cell is a record as the engine keeps it: a value, and the steps that wait
// for it to change. Both are under one version, so a writer cannot miss a step
// that began to wait, nor that step the write.
//
// It is stored as the number of watchers in two bytes, each watcher's run ID
// and four-byte step id, and the value, which is empty if there is none yet.
type cell struct {
	value    []byte
	watchers []byte
	version  int64
}

const watcherSize = len(RunID{}) + 4

func cellOf(r driver.Record) cell {
	c := cell{version: r.Version}
	if len(r.Value) >= 2 {
		end := min(2+watcherSize*int(binary.BigEndian.Uint16(r.Value)), len(r.Value))
		c.watchers, c.value = r.Value[2:end:end], r.Value[end:]
	}
	return c
}

func (c cell) record(key string) driver.Record {
	count := binary.BigEndian.AppendUint16(nil, uint16(len(c.watchers)/watcherSize))
	return driver.Record{Key: key, Version: c.version, Value: slices.Concat(count, c.watchers, c.value)}
}

func (c cell) watchingRuns() (ids []RunID) {
	for w := c.watchers; len(w) >= watcherSize; w = w[watcherSize:] {
		ids = append(ids, RunID(w))
	}
	return ids
}

func (c cell) watchedBy(watcher []byte) bool {
	for w := range slices.Chunk(c.watchers, watcherSize) {
		if bytes.Equal(w, watcher) {
			return true
		}
	}
	return false
}

func (x *execution) watcher(s *step) []byte {
	return binary.BigEndian.AppendUint32(slices.Clone(x.id[:]), uint32(s.id))
}

// watch signs a step up to be woken by the records that it saw, unless one has
// changed already.
func (x *execution) watch(tx *Tx, s *step, seen map[string][]byte) error {
	for key, value := range seen {
		c, err := tx.cell(key)
		switch {
		case err != nil:
			return err
		case !bytes.Equal(c.value, value):
			tx.wake = append(tx.wake, x.id)
		case c.watchedBy(x.watcher(s)):
		case len(c.watchers) >= maxWatchers*watcherSize:
			x.crowded.Store(true)
		default:
			c.watchers = slices.Concat(c.watchers, x.watcher(s))
			tx.set(key, c)
		}
	}
	return nil
}

// watchedChanged reports that a record has dropped the step from its watchers,
// as it does when its value changes.
func (x *execution) watchedChanged(s *step) bool {
	records, err := persist(x, func(ctx context.Context) ([]driver.Record, error) { return x.engine.store.records(ctx, s.watches) })
	return err == nil && slices.ContainsFunc(records, func(r driver.Record) bool { return !cellOf(r).watchedBy(x.watcher(s)) })
}

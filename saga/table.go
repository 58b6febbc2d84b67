package saga

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/codec"
)

// Table is a set of small typed records, in the order of their keys, which a
// step changes in the same commit as its journal. Each tenant has its own.
// Keys are text of up to 1,600 bytes, and values up to 4 MiB of JSON.
type Table[T any] struct {
	// Name tells tables apart. Names that begin with "folio." are taken.
	Name string
}

// Entry is one record of a Table.
type Entry[T any] struct {
	Key   string
	Value T
}

func recordKey(tenant, table, key string) string {
	return tenant + separator + table + separator + key
}

func (t Table[T]) check(keys ...string) error {
	err := checkName("table", t.Name)
	for i := 0; err == nil && i < len(keys); i++ {
		err = driver.CheckText("record key", keys[i], 1600)
	}
	return err
}

// Get reads a record in a transaction.
func (t Table[T]) Get(tx *Tx, key string) (value T, found bool, err error) {
	if err := t.check(key); err != nil {
		return value, false, err
	}
	return t.get(tx, key)
}

// Put writes a record in a transaction.
func (t Table[T]) Put(tx *Tx, key string, value T) error {
	if err := t.check(key); err != nil {
		return err
	}
	return t.put(tx, key, value)
}

// get and put take the engine's own keys, which may have several parts.
func (t Table[T]) get(tx *Tx, key string) (value T, found bool, err error) {
	data, err := tx.read(recordKey(tx.stage.tenant, t.Name, key))
	if err != nil || len(data) == 0 {
		return value, false, err
	}
	value, err = t.decode(key, data)
	return value, err == nil, err
}

func (t Table[T]) put(tx *Tx, key string, value T) error {
	data, err := codec.Encode(value)
	if err == nil && len(data) > maxResult+(64<<10) { // room for what the engine adds to a result
		err = checkResult("it", data)
	}
	if err != nil {
		return fmt.Errorf("saga: record %s of table %s: %w", key, t.Name, err)
	}
	return tx.write(recordKey(tx.stage.tenant, t.Name, key), data)
}

func (t Table[T]) decode(key string, data []byte) (T, error) {
	value, err := codec.Decode[T](data)
	if err != nil {
		err = fmt.Errorf("saga: record %s of table %s %w", key, t.Name, err)
	}
	return value, err
}

const recordPage = 500

// Read returns those of the named records that exist, for the context's tenant.
func (t Table[T]) Read(ctx context.Context, e *Engine, keys ...string) (map[string]T, error) {
	tenant, err := tenantOf(ctx)
	if err = errors.Join(err, t.check(keys...)); err != nil {
		return nil, err
	}
	found := map[string]T{}
	for page := range slices.Chunk(keys, recordPage) {
		stored := make([]string, len(page))
		for i, key := range page {
			stored[i] = recordKey(tenant, t.Name, key)
		}
		records, err := e.store.records(ctx, stored)
		if err != nil {
			return nil, fmt.Errorf("saga: reading table %s: %w", t.Name, err)
		}
		for i, r := range records {
			if data := cellOf(r).value; len(data) > 0 {
				if found[page[i]], err = t.decode(page[i], data); err != nil {
					return nil, err
				}
			}
		}
	}
	return found, nil
}

// Scan streams the records with from <= key < to, a page at a time, for the
// context's tenant. An empty to is the end of the table. An error ends it.
func (t Table[T]) Scan(ctx context.Context, e *Engine, from, to string) iter.Seq2[Entry[T], error] {
	return func(yield func(Entry[T], error) bool) {
		tenant, err := tenantOf(ctx)
		err = errors.Join(err, t.check(from, to))
		prefix := recordKey(tenant, t.Name, "")
		next, end := prefix+from, prefix+to
		if to == "" {
			end = prefix[:len(prefix)-1] + " " // the character after the separator
		}
		for size := 32; err == nil; size = min(4*size, recordPage) {
			var records []driver.Record
			records, err = e.store.Scan(ctx, next, end, size)
			for i := 0; err == nil && i < len(records); i++ {
				next = records[i].Key + "\x01" // the least text after it
				entry := Entry[T]{Key: records[i].Key[len(prefix):]}
				if data := cellOf(records[i]).value; len(data) > 0 {
					if entry.Value, err = t.decode(entry.Key, data); err == nil && !yield(entry, nil) {
						return
					}
				}
			}
			if err == nil && len(records) < size {
				return
			}
		}
		yield(Entry[T]{}, err)
	}
}

package bunstore

import (
	"context"
	"errors"

	"github.com/uptrace/bun"

	"github.com/folio/folio/saga"
)

// Step returns a step whose writes to the store's database commit together with
// its result, so that they happen exactly once. Set its other fields, such as
// Key or Undo, as for any step. store must be the engine's.
//
// do must use tx and no other way to the database, call.Update included, and
// have no other effect. If it fails, tx is rolled back: an error from
// saga.Reject or saga.Park means what it says, and any other is retried.
func Step[In, Out any](store *Store, name string, do func(ctx context.Context, tx bun.Tx, call *saga.Call, in In) (Out, error)) saga.Step[In, Out] {
	return saga.Step[In, Out]{
		Name: name,
		// Each attempt holds a connection, and the engine needs some too.
		Limit: saga.Limit{Concurrency: 8},
		Do: func(ctx context.Context, call *saga.Call, in In) (out Out, err error) {
			looked := false
			err = store.attempt(ctx, call, func(tx bun.Tx) (err error) {
				out, err = saga.Once(ctx, call, store.Tx(tx), func() (Out, error) {
					looked = true
					out, err := do(ctx, tx, call, in)
					// Next the run's row is locked, which no other process could claim.
					if limit := store.dialect.syntax().limitIdle; err == nil && limit != "" {
						_, err = tx.Tx.ExecContext(ctx, limit)
					}
					return out, err
				})
				return rolledBack(err, looked)
			})
			return out, err
		},
		Find: func(ctx context.Context, call *saga.Call, _ In) (out Out, err error) {
			if err := store.awaitEarlier(ctx, call); err != nil {
				return out, err
			}
			return saga.Once[Out](ctx, call, store, nil)
		},
	}
}

// attempt leaves only the outcome of a failed COMMIT unknown.
func (s *Store) attempt(ctx context.Context, call *saga.Call, f func(bun.Tx) error) error {
	if call.Unknown {
		if err := s.awaitEarlier(ctx, call); err != nil {
			return saga.Later(0, err)
		}
	}
	done, err := s.dialect.queue(ctx)
	if err != nil {
		return saga.Later(0, err)
	}
	defer done()
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return saga.Later(0, err)
	}
	defer func() { _ = tx.Rollback() }()
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// awaitEarlier lets an earlier attempt's COMMIT finish, if its client gave up
// while it was under way. Such a transaction holds the run's row.
func (s *Store) awaitEarlier(ctx context.Context, call *saga.Call) error {
	return s.transact(ctx, readAndWrite, func(ctx context.Context, tx *Store) error {
		_, err := query(ctx, tx, scanOne[int64], "SELECT epoch FROM folio_runs WHERE ref = ?"+tx.dialect.syntax().lock, []byte(refKey(call.Run)))
		return err
	})
}

// rolledBack says that an attempt did nothing. If it looked and found no result,
// then no earlier attempt did anything either, and a rejection is final.
func rolledBack(err error, looked bool) error {
	outcome, classified := errors.AsType[*saga.Error](err)
	switch {
	case err == nil:
		return nil
	case !classified:
		return saga.Later(0, err)
	case outcome.Kind == saga.KindRejected && looked:
		final := *outcome
		final.Settles = true
		return &final
	default:
		return err
	}
}

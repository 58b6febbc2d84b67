package bunstore_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/storetest/testdb"
)

// booking returns a step that inserts a row, and then ends as outcome says.
func booking(t *testing.T, store *bunstore.Store, outcome func(*saga.Call) error) saga.Step[string, int] {
	run(t, store.DB(), createInvoices)
	step := bunstore.Step(store, "book", func(ctx context.Context, tx bun.Tx, call *saga.Call, id string) (int, error) {
		if _, err := tx.ExecContext(ctx, "INSERT INTO invoices VALUES (?, ?)", id, call.Attempt); err != nil {
			return 0, err
		}
		return call.Attempt, outcome(call)
	})
	step.Retry = quickRetry
	return step
}

func runAlone(t *testing.T, store saga.Store, step saga.Step[string, int]) (int, error) {
	issue := saga.Define("issue", keys.Order, step.Call)
	return issue.Run(patient(t), work(t, store, issue), "1")
}

func booked(t *testing.T, store *bunstore.Store) []int {
	return column[int](t, store.DB(), "SELECT number FROM invoices")
}

func TestAFailedAttemptLeavesNoRows(t *testing.T) {
	each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
		store := open(t, location)
		attempt, err := runAlone(t, store, booking(t, store, func(call *saga.Call) error {
			switch call.Attempt {
			case 1:
				return errors.New("deadlock")
			case 2:
				panic("a bug")
			}
			return nil
		}))
		require.NoError(t, err)
		require.Equal(t, 3, attempt)
		require.Equal(t, []int{3}, booked(t, store))
	})
}

func TestACommitWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	for name, attempts := range map[string]int{"by a retry": 5, "by a look-up": 1} {
		t.Run(name, func(t *testing.T) {
			each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
				store := open(t, location)
				step := booking(t, store, func(*saga.Call) error { return nil })
				do := step.Do
				step.Retry.Attempts = attempts
				step.Do = func(ctx context.Context, call *saga.Call, id string) (int, error) {
					out, err := do(ctx, call, id)
					if call.Attempt == 1 {
						return 0, errors.New("connection reset")
					}
					return out, err
				}
				attempt, err := runAlone(t, store, step)
				require.NoError(t, err)
				require.Equal(t, 1, attempt)
				require.Equal(t, []int{1}, booked(t, store))
			})
		})
	}
}

func TestARejectionIsFinalEvenAfterAnUnknownAttempt(t *testing.T) {
	each(t, databases, func(t *testing.T, _ testdb.Kind, location string) {
		store := open(t, location)
		_, err := runAlone(t, store, booking(t, store, func(call *saga.Call) error {
			if !call.Unknown {
				panic("a bug")
			}
			return saga.Reject("out_of_stock", errors.New("none left"))
		}))
		require.ErrorIs(t, err, &saga.Error{Kind: saga.KindRejected, Code: "out_of_stock"})
		require.Empty(t, booked(t, store))
	})
}

// On SQLite no other owner can come while the transaction is open.
func TestAStepThatLostItsLeaseCommitsNothing(t *testing.T) {
	each(t, servers, func(t *testing.T, _ testdb.Kind, location string) {
		store := open(t, location)
		attempt, err := runAlone(t, store, booking(t, store, func(call *saga.Call) (err error) {
			if call.Attempt == 1 {
				_, err = store.DB().Exec("UPDATE folio_runs SET epoch = epoch + 1, due = 1")
			}
			return err
		}))
		require.NoError(t, err)
		require.Greater(t, attempt, 1)
		require.Equal(t, []int{attempt}, booked(t, store))
	})
}

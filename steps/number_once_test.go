package steps_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/stores/memory"
)

func TestARepeatedNumberParksUntilTheFormatIsCorrected(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		o := s.withOffice("office", nil)
		s.invoices.Format = func(n steps.Number) string { return fmt.Sprint("F", n.Counter%2) }
		s.open().sold("1")
		s.sold("2")
		for _, id := range []string{"3", "4"} {
			_, err := s.sell(order{ID: id})
			require.ErrorIs(t, err, saga.ErrParked)
			require.ErrorContains(t, err, "number_repeated")
		}
		assert.Len(t, o.requests(), 2)

		s.retry("issue", keys.Order("3"))
		assertParked(t, second(s.sell(order{ID: "3"})), "number_repeated")
		require.NoError(t, s.engine.Cancel(s.ctx, "issue", keys.Order("4"), rigtest.Operator))
		s.reaches(keys.Order("4"), steps.Void)

		s.stop()
		s.invoices.Format = func(n steps.Number) string { return fmt.Sprint("G", n.Counter) }
		s.open().retry("issue", keys.Order("3"))
		assert.Equal(t, "G3", s.sold("3").Number)
		assert.Equal(t, []string{"1 pedido-1 sent", "2 pedido-2 sent", "3 pedido-3 sent", "4 pedido-4 void"}, s.audit("invoices"))
	})
}

func TestOfManyWithOnePrintedNumberOneGetsIt(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withOffice("office", nil)
		number := steps.AssignNumber(steps.Series{Name: "same", Format: func(steps.Number) string { return "F" }}).Saga("number")
		s.open(number)
		var given atomic.Int32
		together(8, func(i int) {
			if _, err := number.Run(s.ctx, s.engine, keys.Order(fmt.Sprint(i))); err == nil {
				given.Add(1)
			}
		})
		assert.EqualValues(t, 1, given.Load())
	})
}

func TestANumberIsNotPrintedAgainAfterADeployOrAnImport(t *testing.T) {
	s := inMemory(t)
	s.withOffice("office", nil)
	s.invoices.Format = func(n steps.Number) string { return fmt.Sprint(n.Counter + 1) }
	s.open().sold("1")
	imported := steps.Reference{Key: keys.Order("old"), Series: "invoices", Number: "2"}
	assert.ErrorIs(t, s.ledger.Import(s.ctx, imported, hundred, decimal.Zero), saga.ErrConflict)
	imported.Number = "3"
	require.NoError(t, s.ledger.Import(s.ctx, imported, hundred, decimal.Zero))

	s.stop()
	s.invoices.Format = nil
	assert.ErrorContains(t, second(s.open().sell(order{ID: "2"})), "the number that pedido-1 has")
	assert.ErrorContains(t, second(s.sell(order{ID: "3"})), "the number that pedido-old has")
	assert.Equal(t, "4", s.sold("4").Number)
}

func TestANumberOfStorageFormat1IsNotPrintedAgain(t *testing.T) {
	s := inMemory(t)
	s.withOffice("office", nil)
	require.NoError(t, s.open().engine.Update(s.ctx, func(tx *saga.Tx) error {
		put := func(table, key, value string) error {
			return saga.Table[json.RawMessage]{Name: table}.Put(tx, key, json.RawMessage(value))
		}
		return errors.Join(
			put("steps.books", "2025/invoices", `{"series":"invoices","year":2025}`),
			put("steps.identifiers", "2/pedido-old", `true`),
			put("steps.documents", "pedido-old", `[{"key":"pedido-old","status":"sent","series":"invoices","year":2025,"counter":2,"number":"2"}]`),
		)
	}))
	s.sold("1")
	assertParked(t, second(s.sell(order{ID: "2"})), "number_repeated")
	assert.Len(t, rigtest.Must(s.ledger.Find(s.ctx, "2")), 1)
}

func TestAFormatWithoutTheYearParksInTheNextOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, 12, 31, 23, 0, 0, 0, time.UTC)))
		s := newShop(t, memory.New())
		s.withOffice("office", nil)
		s.invoices.Yearly, s.invoices.Format = time.UTC, func(n steps.Number) string { return fmt.Sprint("F", n.Counter) }
		openSlowly(t, s)
		s.sold("1")
		time.Sleep(2 * time.Hour)
		assert.ErrorContains(t, second(s.sell(order{ID: "2"})), "print the year, or set RepeatYearly")
	})
}

func TestDatesNeverGoBackAsNumbersRise(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withAster()
		s.invoices.Last = 2
		s.write = func(r *saga.Run, note string, doc *steps.Document) error {
			return writeJSON(r, note+" dated "+doc.Number.At.Format(time.RFC3339Nano), doc)
		}
		require.ErrorIs(t, second(s.open().sell(order{ID: "revised", Note: "bad"})), saga.ErrRejected)
		s.sold("second")
		assertParked(t, second(s.sell(order{ID: "parked"})), "series_exhausted")
		s.stop()
		s.invoices.Last = 0
		s.open()
		together(20, func(i int) { assert.NoError(t, second(s.sell(order{ID: fmt.Sprint(i)}))) })
		s.retry("issue", keys.Order("parked"))
		s.sold("parked")
		require.NoError(t, second(s.sell(order{ID: "revised", Version: 2})))

		var last steps.Line
		for line, err := range s.ledger.Audit(s.ctx, steps.Book{Series: "invoices"}, 0) {
			require.NoError(t, err)
			assert.False(t, line.At.Before(last.At), "number %d", line.Counter)
			assert.Contains(t, string(rigtest.Must(s.ledger.Evidence(s.ctx, line.Key)).Body), line.At.Format(time.RFC3339Nano))
			last = line
		}
		assert.EqualValues(t, 23, last.Counter)
	})
}

func TestADocumentIsNotSentUnderAnotherNumberThanItsOwn(t *testing.T) {
	s := inMemory(t)
	o := s.withOffice("office", nil)
	s.write = func(r *saga.Run, note string, doc *steps.Document) error {
		doc.Number.Text = "99"
		return writeJSON(r, note, doc)
	}
	byParts := saga.Define("by-parts", keys.Order, func(r *saga.Run, _ string) (steps.Receipt, error) {
		n, err := steps.AssignNumber(s.invoices).Call(r, r.Key())
		if n.Text = "98"; err != nil {
			return steps.Receipt{}, err
		}
		return steps.Submit(s.provider).Call(r, steps.Document{Number: n, Body: []byte("{}")})
	})
	assert.ErrorIs(t, second(s.open(byParts).sell(order{ID: "1"})), steps.ErrInvalid)
	assertParked(t, second(byParts.Run(s.ctx, s.engine, "2")), "bad_step")
	assert.Empty(t, o.requests())
}

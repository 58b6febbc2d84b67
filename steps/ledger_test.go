package steps_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/memory"
)

func TestADocumentIsFoundByKeyNumberOrClaveEvenAfterPruning(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withHacienda(providertest.HaciendaConfig{})
		require.NoError(t, s.open().ledger.Seed(s.ctx, s.invoices, 0, 8))
		sent := s.sold("1")
		s.sold("2")
		filed := rigtest.Must(s.ledger.Evidence(s.ctx, sent.Key))
		s.eventually(func() bool {
			rigtest.Must(s.engine.Prune(s.ctx, 0, 10))
			return rigtest.Must(s.engine.Inspect(s.ctx, "issue", sent.Key)).Pruned
		}, "the journal is pruned")
		require.NotEmpty(t, filed.Body)
		require.NotEmpty(t, filed.Replies)
		assert.Equal(t, filed, rigtest.Must(s.ledger.Evidence(s.ctx, sent.Key)))

		for _, text := range []string{"pedido-1", "9", sent.Clave} {
			assert.Equal(t, []steps.Entry{s.entry(sent.Key)}, rigtest.Must(s.ledger.Find(s.ctx, text)))
		}
		for _, text := range []string{"", "1", "9/", sent.Clave[:20], "\x00\xff", strings.Repeat("9", 5000)} {
			assert.Empty(t, rigtest.Must(s.ledger.Find(s.ctx, text)))
		}
		assert.Empty(t, rigtest.Must(s.ledger.Find(saga.WithTenant(s.ctx, "acme"), sent.Clave)))
		assert.NotEmpty(t, rigtest.Must(s.ledger.Evidence(s.ctx, sent.Key)).Answer)
		_, err := s.ledger.Get(s.ctx, keys.Order("1").Revision(2))
		assert.ErrorIs(t, err, saga.ErrNotStored)
	})
}

// damaged is a store in which somebody has edited rows.
type damaged struct {
	saga.Store
	edit func(numbers []saga.Number, last int64) ([]saga.Number, int64)
}

func (d damaged) Numbers(ctx context.Context, query saga.NumberQuery) ([]saga.Number, int64, error) {
	numbers, last, err := d.Store.Numbers(ctx, query)
	numbers, last = d.edit(numbers, last)
	return numbers, last, err
}

func TestAnAuditChecksTheRowsAgainstTheCounter(t *testing.T) {
	t.Parallel()
	s := newShop(t, memory.New())
	s.withAster()
	require.NoError(t, s.open().ledger.Seed(s.ctx, s.invoices, 0, 10))
	s.sold("a")
	s.sold("b")
	s.sold("c")
	audit := func(edit func([]saga.Number, int64) ([]saga.Number, int64)) string {
		s.ledger = steps.NewLedger(rigtest.Must(saga.New(saga.Config{Store: damaged{s.store, edit}})))
		return strings.Join(s.audit("invoices"), ", ")
	}

	assert.Equal(t, "1-10 seeded, 11 unexplained, 12 pedido-b sent, 13 unexplained", audit(func(n []saga.Number, last int64) ([]saga.Number, int64) {
		return slices.DeleteFunc(n, func(n saga.Number) bool { return n.Value != 12 }), last
	}))
	assert.Equal(t, "1-10 seeded, 11 pedido-a sent, 12 pedido-b unexplained, 13 pedido-c unexplained", audit(func(n []saga.Number, _ int64) ([]saga.Number, int64) {
		return n, 11
	}))
	assert.Equal(t, "1-10 seeded, 11 pedido-a sent, 11 pedido-b unexplained, 12 unexplained, 13 stranger unexplained", audit(func(n []saga.Number, last int64) ([]saga.Number, int64) {
		if len(n) > 0 {
			n[1].Value, n[2].Key = 11, "stranger"
		}
		return n, last
	}))
}

func TestLongListsAreStreamedInPages(t *testing.T) {
	t.Parallel()
	s := newShop(t, memory.New())
	s.withAster()
	s.invoices.FileWithin = time.Hour
	number := steps.AssignNumber(s.invoices).Saga("number")
	s.open(number)
	for i := range 1100 {
		rigtest.Must(number.Run(s.ctx, s.engine, keys.Order(strconv.Itoa(i+1))))
	}

	next := int64(51)
	for line, err := range s.ledger.Audit(s.ctx, steps.Book{Series: "invoices"}, 50) {
		require.NoError(t, err)
		require.Equal(t, next, line.Counter)
		require.Equal(t, "pedido-"+line.Number, line.Key.String())
		if next++; next > 1090 {
			break
		}
	}
	assert.EqualValues(t, 1091, next)

	unfiled := 0
	for _, err := range s.ledger.Unfiled(s.ctx, time.Now(), time.Now().Add(2*time.Hour)) {
		require.NoError(t, err)
		unfiled++
	}
	assert.Equal(t, 1100, unfiled)
}

func TestOnlyWhatIsStillToBeFiledIsListed(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s *shop) {
		s.withHacienda(providertest.HaciendaConfig{})
		s.invoices.FileWithin = time.Hour
		s.open()
		for _, o := range []order{
			{ID: "accepted"}, {ID: "refused", Note: "bad"}, {ID: "rejected", Note: "fraud"}, {ID: "void", Note: "bad"},
			{ID: "revised", Note: "bad"}, {ID: "revised", Version: 2},
		} {
			_, err := s.sell(o)
			require.Equal(t, o.Note == "", err == nil)
		}
		s.result(start(s, s.annul, annulment("void")))

		var listed []string
		for entry, err := range s.ledger.Unfiled(s.ctx, time.Time{}, time.Now().Add(2*time.Hour)) {
			require.NoError(t, err)
			listed = append(listed, entry.Key.String())
		}
		assert.ElementsMatch(t, []string{"pedido-refused", "pedido-rejected"}, listed)
	})
}

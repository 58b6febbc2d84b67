package steps_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/stores/memory"
)

// office is a provider that takes every document, unless reply says otherwise.
type office struct {
	mu  sync.Mutex
	got []steps.Request
}

func (s *shop) withOffice(name string, reply func(steps.Request) (steps.Receipt, error)) *office {
	o := new(office)
	s.use(steps.Provider{
		Name: name,
		Destination: func(r steps.Request) steps.Destination {
			return steps.Destination{Endpoint: name, Key: r.Key.Header(r.Tenant)}
		},
		Send: func(_ context.Context, r steps.Request) (receipt steps.Receipt, err error) {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.got = append(o.got, r)
			if reply != nil {
				return reply(r)
			}
			return receipt, nil
		},
	}, nil)
	return o
}

// withVerdicts is withOffice for invoices that get their verdicts from Report.
func (s *shop) withVerdicts(reply func(steps.Request) (steps.Receipt, error)) *office {
	o := s.withOffice("office", reply)
	s.provider.Webhook, s.provider.VerdictKinds = true, []steps.Kind{steps.KindInvoice}
	return o
}

func (o *office) requests() []steps.Request {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.got)
}

// judged issues an order and gives it a verdict.
func (s *shop) judged(o order, status steps.Status) {
	s.t.Helper()
	handle := start(s, s.issue, o)
	s.reaches(o.key(), steps.Sent)
	s.report(o.key(), status)
	_, err := handle.Wait(s.ctx)
	require.Equal(s.t, status == steps.Accepted, err == nil, err)
}

// report gives a verdict that is later than the one that the document has.
func (s *shop) report(key keys.Key, status steps.Status) {
	s.t.Helper()
	at := time.Now()
	if last := s.entry(key).Verdict.At; !last.IsZero() {
		at = last.Add(time.Minute)
	}
	require.NoError(s.t, steps.Report(s.ctx, s.engine, "office", key.Header(saga.TenantFrom(s.ctx)), steps.Verdict{Status: status, At: at}))
}

func (s *shop) retry(name string, key keys.Key) {
	s.t.Helper()
	require.NoError(s.t, s.engine.Retry(s.ctx, name, key, saga.Action{By: "test", Why: "the cause is fixed"}))
}

func (s *shop) unfiled() (listed []string) {
	s.t.Helper()
	for entry, err := range s.ledger.Unfiled(s.ctx, time.Time{}, time.Now().AddDate(1, 0, 0)) {
		require.NoError(s.t, err)
		listed = append(listed, entry.Key.String())
	}
	return listed
}

// inMemory is for what no store can change.
func inMemory(t *testing.T) *shop {
	t.Parallel()
	return newShop(t, memory.New())
}

// backOffAlone makes a throttled send wait an hour, without holding the account's queue.
func (s *shop) backOffAlone() {
	send := s.provider.Send
	s.provider.Retry = saga.Retry{Initial: time.Hour}
	s.provider.Send = func(ctx context.Context, r steps.Request) (steps.Receipt, error) {
		receipt, err := send(ctx, r)
		if failure, ok := errors.AsType[*saga.Error](err); ok {
			failure.After = 0
		}
		return receipt, err
	}
}

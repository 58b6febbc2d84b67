package steps_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/aster"
	"github.com/folio/folio/steps/econnect"
	"github.com/folio/folio/steps/hacienda"
	"github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/memory"
	"github.com/folio/folio/stores/sqlite"
)

// endless is a stream of spaces that never ends.
type endless struct{}

func (endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = ' '
	}
	return len(p), nil
}

// Not parallel, as it counts all that the process allocates.
func TestInputPastALimitIsRefusedInLittleMemory(t *testing.T) {
	const allowance = 32 << 20
	huge := strings.Repeat("x", 256<<20)
	body, deep := []byte(huge), json.RawMessage(strings.Repeat("[", 1<<20))

	flood := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, endless{}) }))
	defer flood.Close()
	s := newShop(t, memory.New())
	s.use(aster.New(aster.Config{BaseURL: flood.URL, APIKey: "key-1", CreditNoteRoute: "/notes"}))
	s.provider.Retry.Attempts = 1
	submit := steps.Submit(s.provider).Saga("submit")
	nested := saga.Define("nested", func(json.RawMessage) keys.Key { return keys.Order("1") },
		func(*saga.Run, json.RawMessage) (bool, error) { return true, nil })
	wide := saga.Define("wide", keys.Order, func(r *saga.Run, _ string) ([]bool, error) {
		return saga.Each(r, "all", make([]int, 200_001), 1, strconv.Itoa, func(*saga.Run, int) (bool, error) { return true, nil })
	})
	s.open(submit, nested, wide)
	post := func(handler http.Handler, err error) error {
		reply := httptest.NewRecorder()
		if err == nil {
			handler.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/", endless{}))
		}
		return errors.Join(err, errors.New(http.StatusText(reply.Code)))
	}

	for name, c := range map[string]struct {
		try  func() error
		says string
	}{
		"a key":    {func() error { return second(s.sell(order{ID: huge})) }, "255"},
		"an input": {func() error { return second(s.sell(order{ID: "1", Note: huge})) }, "48 MiB"},
		"a document": {func() error {
			return second(submit.Run(s.ctx, s.engine, steps.Document{Key: keys.Order("2"), Body: body}))
		}, "limit"},
		"a reply":   {func() error { return second(s.sell(order{ID: "3"})) }, "reply"},
		"nesting":   {func() error { return second(nested.Run(s.ctx, s.engine, deep)) }, "depth"},
		"steps":     {func() error { return second(wide.Run(s.ctx, s.engine, "4")) }, "200000 steps"},
		"a webhook": {func() error { return post(econnect.Webhook(s.engine, econnect.WebhookConfig{Secret: "s"})) }, "Too Large"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := c.try()
		runtime.ReadMemStats(&after)
		require.ErrorContains(t, err, c.says, name)
		assert.Less(t, len(err.Error()), 4<<10, name)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(allowance), name)
	}
}

func second[T any](_ T, err error) error { return err }

func TestNoCredentialReachesTheDatabaseTheSpansOrTheLogs(t *testing.T) {
	t.Parallel()
	const secret = "s3cr3t-never-stored"
	var logs bytes.Buffer
	spans := tracetest.NewSpanRecorder()
	dir := t.TempDir()
	store := rigtest.Must(sqlite.Open(t.Context(), filepath.Join(dir, "folio.db")))
	secrets := map[string]bool{secret: true}

	// Each provider gets a lost reply, then a reply that echoes its credentials.
	a, e, h := rigtest.Must(providertest.NewAster(providertest.AsterConfig{})),
		rigtest.Must(providertest.NewEConnect(providertest.EConnectConfig{})), rigtest.Must(providertest.NewHacienda(providertest.HaciendaConfig{}))
	for i, c := range []struct {
		sim      *providertest.Server
		provider steps.Provider
		write    func(*saga.Run, string, *steps.Document) error
	}{
		{a.Server, rigtest.Must(aster.New(aster.Config{BaseURL: a.URL, APIKey: secret})), writeJSON},
		{e.Server, rigtest.Must(econnect.New(econnect.Config{
			BaseURL: e.URL, TokenURL: e.TokenURL, ClientID: "shop", ClientSecret: secret, SubscriptionKey: secret, Party: "0106:1"})), writeUBL},
		{h.Server, rigtest.Must(hacienda.New(hacienda.Config{
			BaseURL: h.URL, TokenURL: h.TokenURL, ClientID: "api-stag", Username: "shop", Password: secret, PerMinute: 1_000_000})), writeComprobante},
	} {
		defer c.sim.Close()
		s := newShop(t, store)
		s.use(c.provider, nil)
		s.write = c.write
		issue := steps.Issue(order.key, s.orders()).Saga(c.provider.Name)
		engine := rigtest.Must(saga.New(saga.Config{
			Store: store, TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)),
			Logger: slog.New(slog.NewTextHandler(&logs, &slog.HandlerOptions{Level: slog.LevelDebug})),
		}, issue))

		c.sim.Inject(providertest.Fault{LoseReply: true})
		require.NoError(t, second(issue.Run(s.ctx, engine, order{ID: fmt.Sprint("sent-", i)})))
		c.sim.SetFaults(func(r providertest.Request) providertest.Fault {
			return providertest.Fault{Reply: providertest.Reply{Status: 401, Body: fmt.Sprintf(`{"echo":%q}`, r.Header.Get("Authorization")+" "+secret)}}
		})
		require.ErrorIs(t, second(issue.Run(s.ctx, engine, order{ID: fmt.Sprint("parked-", i)})), saga.ErrParked)
		require.NoError(t, engine.Stop(context.Background()))
		for _, r := range c.sim.Requests() {
			secrets[strings.Fields(r.Header.Get("Authorization"))[1]] = true
		}
	}
	require.NoError(t, store.Close())

	var stored []byte
	for _, file := range rigtest.Must(os.ReadDir(dir)) {
		stored = append(stored, rigtest.Must(os.ReadFile(filepath.Join(dir, file.Name())))...)
	}
	traced := rigtest.Must(json.Marshal(tracetest.SpanStubsFromReadOnlySpans(spans.Ended())))
	require.Greater(t, len(secrets), 2, "the tokens count too")
	require.True(t, bytes.Contains(stored, []byte("echo")), "the replies are kept")
	for place, text := range map[string][]byte{"the database": stored, "the spans": traced, "the logs": logs.Bytes()} {
		require.True(t, bytes.Contains(text, []byte("pedido-parked-2")), place)
		for secret := range secrets {
			assert.False(t, bytes.Contains(text, []byte(secret)), "%s is in %s", secret, place)
		}
	}
}

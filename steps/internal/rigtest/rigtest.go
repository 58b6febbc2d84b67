// Package rigtest holds what the tests of every provider need.
package rigtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/memory"
)

// Quick retries without waiting.
var Quick = saga.Retry{Attempts: 6, Initial: time.Millisecond, Max: time.Millisecond}

// Operator signs an operator's action.
var Operator = saga.Action{By: "test", Why: "the cause is fixed"}

// Must panics on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Context ends with the test, or after a minute.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// Engine works until the test ends, in memory unless config has a store.
func Engine(t testing.TB, config saga.Config, sagas ...saga.Definition) *saga.Engine {
	if config.Store == nil {
		config.Store = memory.New()
	}
	config.Poll, config.Logger = 10*time.Millisecond, slog.New(slog.DiscardHandler)
	engine, err := saga.New(config, sagas...)
	require.NoError(t, err)
	go engine.Work(t.Context())
	t.Cleanup(func() { require.NoError(t, engine.Stop(context.Background())) })
	return engine
}

// Journal returns all that is kept of a run, as text to search.
func Journal(t testing.TB, engine *saga.Engine, name string, key keys.Key) string {
	report, err := engine.Inspect(t.Context(), name, key)
	require.NoError(t, err)
	return string(Must(json.Marshal(report)))
}

// Outcome spells an error as "ok", or as its kind and code, followed by
// "settles" or "unknown" where it is marked so.
func Outcome(err error) string {
	if err == nil {
		return "ok"
	}
	e, ok := errors.AsType[*saga.Error](err)
	if !ok {
		return err.Error()
	}
	text := string(e.Kind) + " " + e.Code
	if e.Settles {
		text += " settles"
	}
	if e.Unknown {
		text += " unknown"
	}
	return text
}

// Reply builds an answer. Its header is pairs of name and value.
func Reply(status int, body string, header ...string) providertest.Reply {
	reply := providertest.Reply{Status: status, Body: body, Header: http.Header{}}
	for i := 0; i < len(header); i += 2 {
		reply.Header.Set(header[i], header[i+1])
	}
	return reply
}

// Page is what a proxy answers.
func Page(status int) providertest.Reply {
	return Reply(status, "<html><body>"+http.StatusText(status)+"</body></html>", "Content-Type", "text/html")
}

// Canned is a transport with no network behind it, for fuzzing. It grants every
// request for /token, and gives every other the one reply.
type Canned struct{ Reply providertest.Reply }

// RoundTrip implements http.RoundTripper.
func (c Canned) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := c.Reply
	if r.URL.Path == "/token" {
		reply = Reply(http.StatusOK, `{"access_token":"canned-token"}`, "Content-Type", "application/json")
	}
	return &http.Response{StatusCode: reply.Status, Header: reply.Header.Clone(), Body: io.NopCloser(bytes.NewBufferString(reply.Body))}, nil
}

// Issuer is a saga that numbers and sends one body for each order id.
type Issuer struct {
	*saga.Saga[string, steps.Receipt]
	Engine *saga.Engine
}

// NewIssuer starts an engine for it. {{number}} in body becomes the number.
func NewIssuer(t testing.TB, config saga.Config, provider steps.Provider, body string) Issuer {
	issue := steps.Issue(keys.Order, steps.Template[string]{
		Provider: provider, Series: steps.Series{Name: "invoices"},
		Render: func(_ *saga.Run, _ string, doc *steps.Document) error {
			doc.Body = []byte(strings.ReplaceAll(body, "{{number}}", doc.Number.Text))
			return nil
		},
	}).Saga("issue")
	return Issuer{issue, Engine(t, config, issue)}
}

// Issue runs the saga for an order.
func (i Issuer) Issue(t testing.TB, order string) (steps.Receipt, error) {
	return i.Run(Context(t), i.Engine, order)
}

// Status returns what the ledger says of an order, or "" if nothing yet.
func (i Issuer) Status(t testing.TB, order string) steps.Status {
	entry, _ := steps.NewLedger(i.Engine).Get(t.Context(), keys.Order(order))
	return entry.Status
}

// Await returns once the ledger gives an order that status.
func (i Issuer) Await(t testing.TB, order string, status steps.Status) {
	require.Eventually(t, func() bool { return i.Status(t, order) == status }, time.Minute, time.Millisecond)
}

// Post gives a handler one request, and returns the status of its answer.
func Post(handler http.Handler, body string, header ...string) int {
	request, recorder := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), httptest.NewRecorder()
	request.Header = Reply(0, "", header...).Header
	handler.ServeHTTP(recorder, request)
	return recorder.Code
}

package httpapi_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps/httpapi"
	rig "github.com/folio/folio/steps/internal/rigtest"
	"github.com/folio/folio/stores/memory"
	"github.com/folio/folio/telemetry"
)

const secret = "s3cret/api+key"

func serve(t *testing.T, config httpapi.Config, handler http.HandlerFunc) *httpapi.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	config.BaseURL = server.URL + "/"
	return rig.Must(httpapi.New(config))
}

func TestARequestIsNotResentWhenAReusedConnectionCloses(t *testing.T) {
	for _, header := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		for _, route := range []httpapi.Route{"POST /", "DELETE /"} {
			for _, body := range []string{"{}", ""} {
				var writes atomic.Int32
				client := serve(t, httpapi.Config{}, func(_ http.ResponseWriter, r *http.Request) {
					assert.Equal(t, "k", r.Header.Get(header))
					assert.EqualValues(t, len(body), r.ContentLength)
					if _, _ = io.ReadAll(r.Body); writes.Add(1) > 1 {
						panic(http.ErrAbortHandler)
					}
				})
				request := httpapi.Request{Route: route, Header: http.Header{header: {"k"}}, Body: []byte(body)}
				rig.Must(client.Do(t.Context(), request))
				_, err := client.Do(t.Context(), request)
				assert.Equal(t, "unknown network", rig.Outcome(err))
				assert.EqualValues(t, 2, writes.Load(), "%s %s %q", header, route, body)
			}
		}
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	for status, want := range map[int]string{
		302: "parked unrecognised_reply unknown", 303: "parked unrecognised_reply unknown",
		301: "parked route_refused", 307: "parked route_refused", 308: "parked route_refused",
	} {
		client := serve(t, httpapi.Config{}, func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "/here", r.URL.Path)
			http.Redirect(w, r, "/elsewhere", status)
		})
		assert.Equal(t, want, rig.Outcome(rig.Must(client.Do(t.Context(), httpapi.Request{Route: "/here"})).Undecided()))
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestOnlyARequestThatNeverLeftIsCertainToHaveDoneNothing(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	outcome := func(ctx context.Context, transport http.RoundTripper) string {
		client := rig.Must(httpapi.New(httpapi.Config{BaseURL: untrusted.URL, Transport: transport}))
		_, err := client.Do(ctx, httpapi.Request{Route: "/"})
		return rig.Outcome(err)
	}
	refused := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("refused") }}
	opaque := transportFunc(func(*http.Request) (*http.Response, error) { return nil, errors.New("who knows") })
	over, cancel := context.WithCancel(t.Context())
	cancel()

	assert.Equal(t, "later unreachable", outcome(t.Context(), refused))
	assert.Equal(t, "later unreachable", outcome(t.Context(), nil), "a failed handshake")
	assert.Equal(t, "later unreachable", outcome(over, opaque))
	assert.Equal(t, "unknown network", outcome(t.Context(), opaque))
}

func TestAnAttemptThatEndsInFlightIsUnknown(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	client := serve(t, httpapi.Config{}, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	_, err := client.Do(ctx, httpapi.Request{Route: "/"})
	assert.Equal(t, "unknown interrupted", rig.Outcome(err))
}

func TestAnEndlessOrTruncatedReplyIsUnknown(t *testing.T) {
	client := serve(t, httpapi.Config{}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/short" {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, "{}")
			return
		}
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 64<<10))
		}
	})
	_, err := client.Do(t.Context(), httpapi.Request{Route: "/endless"})
	assert.Equal(t, "unknown reply_too_large", rig.Outcome(err))
	_, err = client.Do(t.Context(), httpapi.Request{Route: "/short"})
	assert.Equal(t, "unknown network", rig.Outcome(err))
}

func TestConcurrentCallersKeepTheirConnections(t *testing.T) {
	const callers = 200
	var round atomic.Pointer[sync.WaitGroup]
	var peers sync.Map
	client := serve(t, httpapi.Config{}, func(_ http.ResponseWriter, r *http.Request) {
		peers.Store(r.RemoteAddr, true)
		all := round.Load()
		all.Done()
		all.Wait()
	})
	for range 2 {
		var arrived, done sync.WaitGroup
		arrived.Add(callers)
		round.Store(&arrived)
		for range callers {
			done.Go(func() { rig.Must(client.Do(t.Context(), httpapi.Request{Route: "/"})) })
		}
		done.Wait()
	}
	connections := 0
	peers.Range(func(_, _ any) bool { connections++; return true })
	assert.Less(t, connections, callers*3/2)
}

func TestRetryAfterIsSecondsOrADateOnTheServersClock(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"7": 7 * time.Second, "": 0, "-3": 0, "soon": 0, "99999999999999999999999": 24 * time.Hour,
		"Sun, 06 Nov 1994 08:51:37 GMT": 2 * time.Minute, "Sun, 06 Nov 1994 08:00:00 GMT": 0,
	} {
		reply := httpapi.Reply{Status: 503, Header: http.Header{"Retry-After": {value}, "Date": {"Sun, 06 Nov 1994 08:49:37 GMT"}}}
		assert.Equal(t, want, reply.Undecided().After, value)
		reply.Status = 429
		assert.Equal(t, cmp.Or(want, 5*time.Second), reply.Undecided().After, "a 429 always asks for a delay")
	}
}

func TestValuesStayOnePartOfTheURL(t *testing.T) {
	client := serve(t, httpapi.Config{}, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })
	request := httpapi.Request{Route: "PUT /a/{id}/b?of={id}", Values: map[string]string{"id": "../ñ?x=1&#{id}"}, Query: url.Values{"q": {"a b&c"}}}
	assert.Equal(t, "/a/..%2F%C3%B1%3Fx=1&%23%7Bid%7D/b?of=..%2F%C3%B1%3Fx%3D1%26%23%7Bid%7D&q=a+b%26c", rig.Must(client.Do(t.Context(), request)).Text())

	for _, id := range []string{"", ".", ".."} {
		request.Values["id"] = id
		_, err := client.Do(t.Context(), request)
		assert.Equal(t, "parked bad_request", rig.Outcome(err))
	}
	for _, route := range []httpapi.Route{"", "a", "@host/a", "FETCH /a", "/a b/c", "/{a", "/a#b", "/%zz"} {
		assert.Error(t, route.Check(), route)
	}
}

func TestBadConfigurationIsRefusedWithoutQuotingSecrets(t *testing.T) {
	const base = "https://api.example"
	for want, config := range map[string]httpapi.Config{
		"BaseURL is required":   {},
		"not an absolute":       {BaseURL: "api.example/hunter2"},
		"user name or password": {BaseURL: "https://me:hunter2@api.example"},
		"query or a fragment":   {BaseURL: base + "?key=hunter2"},
		"BaseURL is plain http": {BaseURL: "http://127.0.0.1.example"},
		"does not allow":        {BaseURL: base, Token: "hunter2\r\nX: y"},
		"both Token and OAuth":  {BaseURL: base, Token: "hunter2", OAuth: &httpapi.OAuth{}},
		"TokenURL is plain":     {BaseURL: base, OAuth: &httpapi.OAuth{TokenURL: "http://id.example"}},
		"ClientSecret is":       {BaseURL: base, OAuth: &httpapi.OAuth{TokenURL: base, ClientID: "a"}},
	} {
		_, err := httpapi.New(config)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	for _, config := range []httpapi.Config{{BaseURL: "http://localhost:1"}, {BaseURL: "http://[::1]:1"}, {BaseURL: "http://api.example", AllowHTTP: true}} {
		_, err := httpapi.New(config)
		assert.NoError(t, err)
	}
}

func TestTheAccountIsANameOrADigest(t *testing.T) {
	account := func(config httpapi.Config) string {
		config.BaseURL = "https://api.example"
		return rig.Must(httpapi.New(config)).Account()
	}
	// Stored with unknown attempts, so a change would park them after an upgrade.
	assert.Equal(t, "sha256:a2ca0fa078fa69b5", account(httpapi.Config{Token: secret + "\n"}))
	assert.NotEqual(t, account(httpapi.Config{Token: "a"}), account(httpapi.Config{Token: "b"}))
	assert.Equal(t, "shop", account(httpapi.Config{Token: secret, Account: "shop"}))
}

func TestEchoedCredentialsAreHidden(t *testing.T) {
	client := serve(t, httpapi.Config{Token: secret, SecretHeader: http.Header{"Subscription-Key": {"s3cret-two"}}}, func(w http.ResponseWriter, r *http.Request) {
		token := r.Header.Get("Authorization")
		w.Header().Set("X-Error-Cause", token)
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"message":"%s %s %s %s"}`, token, strings.ReplaceAll(token, "/", `\/`), url.QueryEscape(token), r.Header.Get("Subscription-Key"))
	})
	reply := rig.Must(client.Do(t.Context(), httpapi.Request{Route: "/"}))
	seen := fmt.Sprintf("%s %v %#v %+v %#v", reply.Body, reply.Header, reply.Rejection(), client, client)
	assert.Contains(t, seen, "Bearer [redacted]")
	assert.NotContains(t, seen, "s3cret")
}

// inAStep returns a context with the values of a step's, whose key is redacted.
func inAStep(t *testing.T) (inside context.Context) {
	s := saga.Define("s", keys.Order, saga.Step[string, bool]{Name: "send", Do: func(ctx context.Context, _ *saga.Call, _ string) (bool, error) {
		inside = context.WithoutCancel(ctx)
		return true, nil
	}}.Call)
	rig.Must(s.Run(t.Context(), rig.Must(saga.New(saga.Config{Store: memory.New(), RedactKey: func(string) string { return "pedido-***" }}, s)), "1042"))
	return inside
}

func TestTheSpanShowsTheRouteAndNoValues(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	ctx, attempt := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("").Start(inAStep(t), "attempt")
	request := httpapi.Request{Route: "/documents/{clave}?code=s3cret", Values: map[string]string{"clave": "50602102600"}, Body: []byte("s3cret"), Attempt: 3}
	rig.Must(serve(t, httpapi.Config{Token: secret}, http.NotFound).Do(ctx, request))
	_, err := serve(t, httpapi.Config{Token: secret, Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		return nil, fmt.Errorf("%s as %s failed", r.URL, r.Header.Get("Authorization"))
	})}, http.NotFound).Do(ctx, request)

	spans := recorder.Ended()
	require.Len(t, spans, 2)
	for i, failure := range []string{"404", "network"} {
		span := spans[i]
		assert.Equal(t, "POST /documents/{clave}", span.Name())
		assert.Equal(t, trace.SpanKindClient, span.SpanKind())
		assert.Equal(t, attempt.SpanContext(), span.Parent())
		assert.Equal(t, codes.Error, span.Status().Code)
		assert.Subset(t, span.Attributes(), []attribute.KeyValue{
			telemetry.Key.String("pedido-***"), attribute.Int("http.request.resend_count", 2), telemetry.ErrorType.String(failure),
		})
		assert.NotRegexp(t, "s3cret|50602102600", fmt.Sprint(span.Attributes(), span.Status(), span.Events(), err))
	}
}

func FuzzReply(f *testing.F) {
	f.Add(422, `{"error":{"code":"validation_failed","message":"no"}}`, "3")
	f.Add(400, `{"errors":[{"code":"id-50602102600","detail":"\u0000"}]}`, "Sun, 06 Nov 1994 08:51:37 GMT")
	f.Add(503, "\xff<html>", "1e99")
	f.Fuzz(func(t *testing.T, status int, body, after string) {
		reply := httpapi.Reply{Status: status, Body: []byte(body), Header: http.Header{"Retry-After": {after}}}
		undecided := reply.Undecided()
		assert.NotErrorIs(t, undecided, saga.ErrRejected)
		assert.True(t, undecided.After >= 0 && undecided.After <= 24*time.Hour)
		assert.Regexp(t, `^[\w.-]{1,64}$`, reply.Rejection().Code)
		assert.NotRegexp(t, `\d{4}`, reply.Rejection().Code)
	})
}

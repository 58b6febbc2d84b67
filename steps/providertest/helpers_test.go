package providertest_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	pt "github.com/folio/folio/steps/providertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Without keep-alives the transport never resends by itself.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}

func start[C any, S interface{ Close() }](t *testing.T, launch func(C) (S, error), config C) S {
	t.Helper()
	sim, err := launch(config)
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	return sim
}

type answer struct {
	status int
	header http.Header
	body   string
	err    error
}

func (a answer) field(name string) any {
	var fields map[string]any
	_ = json.Unmarshal([]byte(a.body), &fields)
	return fields[name]
}

func (a answer) text(name string) string {
	s, _ := a.field(name).(string)
	return s
}

// send takes headers as names and values in turn.
func send(ctx context.Context, method, url, body string, headers ...string) answer {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return answer{err: err}
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := client.Do(req)
	if err != nil {
		return answer{err: err}
	}
	defer resp.Body.Close()
	b, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, string(b), err}
}

func post(url, body string, headers ...string) answer {
	return send(context.Background(), http.MethodPost, url, body, headers...)
}

func get(url, token string) answer {
	return send(context.Background(), http.MethodGet, url, "", "Authorization", "Bearer "+token)
}

func async(f func() answer) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- f() }()
	return done
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func frozenClock() time.Time { return time.Date(2026, 3, 8, 15, 0, 0, 0, time.UTC) }

func refuse(word string) func(pt.Document) error {
	return func(d pt.Document) error {
		if strings.Contains(string(d.Body), word) {
			return errors.New("cédula <inválida>")
		}
		return nil
	}
}

// inbox receives webhooks, and answers 500 to the first failures of them.
func inbox(t *testing.T, failures int) (url string, next func() answer) {
	got := make(chan answer, 16)
	fail := make(chan struct{}, failures) // full once the failures are spent
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		select {
		case fail <- struct{}{}:
			w.WriteHeader(http.StatusInternalServerError)
		default:
			got <- answer{header: r.Header, body: string(body)}
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, func() answer {
		select {
		case a := <-got:
			return a
		case <-patient(t).Done():
			require.FailNow(t, "no webhook arrived")
			return answer{}
		}
	}
}

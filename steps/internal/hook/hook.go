// Package hook is the HTTP side of a provider's webhook or callback.
package hook

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
)

type refusal struct {
	status int
	why    string
}

func (r *refusal) Error() string { return r.why }

// Refuse returns an error that is answered with its own status and text.
func Refuse(status int, why string) error { return &refusal{status, why} }

// Handler gives take the body of each POST of up to limit bytes. Any error but
// a refusal is logged and answered with a bare 503, which asks for redelivery.
func Handler(provider string, limit int64, logger *slog.Logger, take func(*http.Request, []byte) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := read(w, r, limit)
		if err == nil {
			err = take(r, body)
		}
		if refused, ok := errors.AsType[*refusal](err); ok {
			http.Error(w, refused.why, refused.status)
		} else if err != nil {
			cmp.Or(logger, slog.Default()).ErrorContext(r.Context(), "folio: a provider's event was not recorded", "provider", provider, "error", err)
			http.Error(w, "the event was not recorded", http.StatusServiceUnavailable)
		}
	})
}

func read(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return nil, Refuse(http.StatusMethodNotAllowed, "only POST is allowed")
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, Refuse(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d bytes", limit))
	} else if err != nil {
		return nil, Refuse(http.StatusBadRequest, "the body could not be read")
	}
	return body, nil
}

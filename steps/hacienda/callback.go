package hacienda

import (
	"encoding/json"
	"net/http"
	"regexp"

	"golang.org/x/time/rate"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/internal/hook"
)

var keyShape = regexp.MustCompile(`^[A-Za-z0-9]{50}(-[0-9]{20})?$`)

// Callback returns the handler for Config.CallbackURL. Hacienda does not
// authenticate its callbacks, so the handler believes nothing in one: it only
// brings forward the next poll for that clave. It answers alike whether or not
// the clave is known, and takes 100 bodies a second, of up to 2 MiB.
func Callback(engine *saga.Engine) http.Handler {
	pace := rate.NewLimiter(100, 100)
	take := hook.Handler(name, 2<<20, nil, func(r *http.Request, body []byte) error {
		var about struct{ Clave string }
		if json.Unmarshal(body, &about) != nil || !keyShape.MatchString(about.Clave) {
			return hook.Refuse(http.StatusBadRequest, "the body has no clave")
		}
		return steps.Report(r.Context(), engine, name, about.Clave, steps.Verdict{})
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !pace.Allow() {
			http.Error(w, "too many callbacks", http.StatusTooManyRequests)
			return
		}
		take.ServeHTTP(w, r)
	})
}

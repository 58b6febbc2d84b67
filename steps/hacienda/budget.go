package hacienda

import (
	"context"
	"errors"
	"math"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps/httpapi"
)

// budget paces the requests that Hacienda refuses. It allows far fewer of those
// than of others, and a duplicate or a "not received" is one. Fewer still may be
// denied, with a 401 or a 403, each of which also costs a new token.
type budget struct{ refusals, denials *rate.Limiter }

// allowance lets half of a minute's requests come at once, and spreads the rest.
func allowance(perMinute float64) *rate.Limiter {
	atOnce := math.Ceil(perMinute / 2)
	return rate.NewLimiter(rate.Limit(max(perMinute-atOnce, perMinute/4)/60), int(atOnce))
}

func untilAllowed(l *rate.Limiter) time.Duration {
	return time.Duration((1 - l.Tokens()) / float64(l.Limit()) * float64(time.Second))
}

func (b budget) do(ctx context.Context, client *httpapi.Client, r httpapi.Request) (*httpapi.Reply, error) {
	if wait := max(untilAllowed(b.refusals), untilAllowed(b.denials)); wait > 0 {
		return nil, &saga.Error{Kind: saga.KindLater, Code: "paced", Message: "not sent, to stay under Hacienda's limit on refused requests", After: wait}
	}
	reply, err := client.Do(ctx, r)
	switch {
	case errors.Is(err, errTokenRefused), err == nil && (reply.Status == http.StatusUnauthorized || reply.Status == http.StatusForbidden):
		b.denials.Allow() // no debt, as one expired token fails every request under way
	case err == nil && (reply.Status == http.StatusBadRequest || reply.Status == http.StatusNotFound || reply.Status == http.StatusTooManyRequests):
		b.refusals.Reserve()
	}
	return reply, err
}

var errTokenRefused error = &saga.Error{Kind: saga.KindLater, Code: "token_refused"}

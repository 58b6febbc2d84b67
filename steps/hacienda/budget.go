package hacienda

import (
	"context"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps/httpapi"
)

// budget paces the requests that Hacienda refuses. It allows far fewer of those
// than of others, and a duplicate or a "not received" is one.
type budget struct{ refusals *rate.Limiter }

// newBudget lets half of a minute's refusals come at once, and spreads the rest.
func newBudget(perMinute float64) budget {
	return budget{rate.NewLimiter(rate.Limit(perMinute/2/60), max(1, int(perMinute/2)))}
}

func (b budget) do(ctx context.Context, client *httpapi.Client, r httpapi.Request) (*httpapi.Reply, error) {
	if lacking := 1 - b.refusals.Tokens(); lacking > 0 {
		return nil, &saga.Error{
			Kind: saga.KindLater, Code: "paced", Message: "not sent, to stay under Hacienda's limit on refused requests",
			After: time.Duration(lacking / float64(b.refusals.Limit()) * float64(time.Second)),
		}
	}
	reply, err := client.Do(ctx, r)
	if err == nil && (reply.Status == http.StatusBadRequest || reply.Status == http.StatusNotFound) {
		b.refusals.Reserve()
	}
	return reply, err
}

package econnect

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/internal/hook"
)

const (
	maxEvent = 256 << 10
	maxAge   = 5 * time.Minute
)

// Event is the body of a webhook.
type Event struct {
	Topic      string            `json:"topic"`
	PartyID    string            `json:"partyId"`
	HookID     string            `json:"hookId"`
	DocumentID string            `json:"documentId"`
	Message    string            `json:"message"`
	Details    map[string]string `json:"details"`
	CreatedOn  time.Time         `json:"createdOn"`
	SentOn     time.Time         `json:"sentOn"`
}

// WebhookConfig configures a webhook handler. Only Secret is required.
type WebhookConfig struct {
	// Secret is the one that the hook was registered with. Whoever has it can
	// give a verdict for any party, so never share it with a tenant.
	Secret string
	// OnEvent, if set, gets every authentic event, such as InvoiceReceived, at
	// least once. An error has eConnect deliver it again.
	OnEvent func(context.Context, Event) error
	// Now defaults to time.Now, and Logger to slog.Default.
	Now    func() time.Time
	Logger *slog.Logger
}

// Webhook returns a handler that records InvoiceSent and InvoiceSentError as
// verdicts, for every party and tenant. It refuses an event with a bad
// signature, one sent over five minutes from now, and a body over 256 KiB.
// Events may come twice, out of order, or before the reply to their upload.
func Webhook(engine *saga.Engine, config WebhookConfig) (http.Handler, error) {
	if config.Secret = strings.Trim(config.Secret, "\r\n"); config.Secret == "" {
		return nil, errors.New("econnect: a webhook needs its Secret")
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	return hook.Handler(name, maxEvent, config.Logger, func(r *http.Request, body []byte) error {
		mac := hmac.New(sha256.New, []byte(config.Secret))
		mac.Write(body)
		if !hmac.Equal([]byte(strings.ToLower(r.Header.Get("X-EConnect-Signature"))), fmt.Appendf(nil, "sha256=%x", mac.Sum(nil))) {
			return hook.Refuse(http.StatusUnauthorized, "the signature is wrong")
		}
		var event Event
		if json.Unmarshal(body, &event) != nil || event.Topic == "" {
			return hook.Refuse(http.StatusBadRequest, "the body is not an event")
		}
		if config.Now().Sub(event.SentOn).Abs() > maxAge {
			return hook.Refuse(http.StatusUnauthorized, "sentOn is over five minutes from now")
		}
		if err := record(r.Context(), engine, event, body); err != nil || config.OnEvent == nil {
			return err
		}
		return config.OnEvent(r.Context(), event)
	}), nil
}

func record(ctx context.Context, engine *saga.Engine, event Event, body []byte) error {
	status, final := map[string]steps.Status{"InvoiceSent": steps.Accepted, "InvoiceSentError": steps.Rejected}[event.Topic]
	if !final {
		return nil
	}
	if event.DocumentID == "" || len(event.DocumentID) > 255 {
		return hook.Refuse(http.StatusBadRequest, "the documentId is missing or too long")
	}
	// Events are ordered by createdOn, since a redelivery has a new sentOn.
	return steps.Report(ctx, engine, name, event.DocumentID, steps.Verdict{
		Status: status, Code: event.Topic, Reason: event.Message, Answer: body, At: event.CreatedOn,
	})
}

package econnect

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps/httpapi"
)

const codeUnreachable = "recipient_unreachable"

// ErrUnreachable is the rejection for a buyer to whom eConnect cannot deliver.
var ErrUnreachable error = &saga.Error{Kind: saga.KindRejected, Code: codeUnreachable}

// Recipient is how eConnect would deliver to a buyer.
type Recipient struct {
	// ID is the one to give as the invoice's EndpointID, or as the param receiverId.
	ID      string `json:"id"`
	Channel string `json:"channel"`
}

// Directory asks eConnect whom it can deliver to. It is safe for concurrent use.
type Directory struct{ provider *provider }

// NewDirectory takes the provider's own Config. It makes no request.
func NewDirectory(config Config) (*Directory, error) {
	p, err := newProvider(config)
	if err != nil {
		return nil, err
	}
	return &Directory{p}, nil
}

// Query returns the best of a buyer's ids, such as 0106:12345678, or
// ErrUnreachable. Call it before issuing, so that such a buyer costs no number.
// Its errors are outcomes, so it can also be the body of a step.
func (d *Directory) Query(ctx context.Context, ids ...string) (Recipient, error) {
	if strings.TrimSpace(strings.Join(ids, "")) == "" {
		return Recipient{}, saga.Reject(codeUnreachable, errors.New("the buyer has no id"))
	}
	body, _ := json.Marshal(ids) // strings always encode
	reply, err := d.provider.client.Do(ctx, httpapi.Request{
		Route: "/api/v1/{partyId}/salesInvoice/queryRecipientParty", Values: map[string]string{"partyId": d.provider.party},
		Header: http.Header{"Content-Type": {"application/json"}}, Body: body, Key: string(body),
	})
	if errors.Is(err, &saga.Error{Kind: saga.KindUnknown}) {
		return Recipient{}, saga.Later(0, err) // a query changes nothing
	} else if err != nil {
		return Recipient{}, err
	}
	switch answer := reply.Object(); {
	case reply.Status == http.StatusOK && answer.Text("id") != "":
		return Recipient{ID: answer.Text("id"), Channel: answer.Text("channel")}, nil
	case notFound(reply):
		return Recipient{}, reply.Err(saga.KindRejected, codeUnreachable, answer.Text("message"))
	}
	return Recipient{}, reply.UndecidedLookUp()
}

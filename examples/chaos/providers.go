package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
	"github.com/folio/folio/steps/aster"
	"github.com/folio/folio/steps/econnect"
	"github.com/folio/folio/steps/hacienda"
	"github.com/folio/folio/steps/providertest"
)

// endpoints are the simulators' addresses.
type endpoints struct {
	Aster, EConnect, EConnectToken, Hacienda, HaciendaToken, Shop string
}

// secret serves for every credential. The simulators take any.
const secret = "chaos-secret"

var retry = saga.Retry{Initial: 30 * time.Millisecond, Max: 600 * time.Millisecond}

func (to endpoints) provider(lane string) (p steps.Provider, err error) {
	switch lane {
	case peppol:
		p, err = econnect.New(econnect.Config{
			BaseURL: to.EConnect, TokenURL: to.EConnectToken, ClientID: "shop", ClientSecret: secret, Party: "0106:12345678", Webhook: true,
		})
	case direct:
		p, err = hacienda.New(hacienda.Config{
			BaseURL: to.Hacienda, TokenURL: to.HaciendaToken, ClientID: "api-stag", Username: "shop", Password: secret,
			PerMinute: 1e7, RefusedPerMinute: 1e6,
		})
	default:
		p, err = aster.New(aster.Config{
			BaseURL: to.Aster, APIKey: secret,
			CreditNoteRoute: providertest.AsterCreditNoteRoute, AnnulRoute: providertest.AsterAnnulRoute,
			AnnulBody: func(r steps.Request) ([]byte, error) {
				return label{Key: r.Key, Kind: string(steps.KindAnnulment), Refers: r.Refers.Key}.encode(), nil
			},
		})
		if p.KeyLifetime = keyLifetime; lane != asterBlind {
			p.Find = to.findAtAster
		}
	}
	p.Timeout, p.Retry, p.PollAfter, p.VerdictWithin = timeout, retry, 100*time.Millisecond, keyLifetime
	return p, err
}

func (to endpoints) findAtAster(ctx context.Context, r steps.Request) (steps.Receipt, error) {
	query := url.Values{"key": {r.Key.Header(r.Tenant)}}
	if r.Number != "" {
		query = url.Values{"number": {r.Number}}
	}
	var held []struct {
		ID   string
		Body []byte
	}
	switch err := exchange(ctx, http.MethodGet, to.Aster+providertest.AsterLookupRoute+"?"+query.Encode(), "", nil, &held); {
	case err != nil:
		return steps.Receipt{}, err
	case len(held) == 0:
		return steps.Receipt{}, saga.ErrNotFound
	case !bytes.Equal(held[0].Body, r.Body):
		return steps.Receipt{}, steps.ErrForeign
	}
	return steps.Receipt{ID: held[0].ID}, nil
}

// exchange makes one request. Whatever goes wrong is an unknown outcome.
func exchange(ctx context.Context, method, target, key string, body []byte, answer any) error {
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.GetBody = nil // or the transport may send it again by itself
	request.Header.Set("Authorization", "Bearer "+secret)
	if key != "" {
		request.Header.Set("Idempotency-Key", `"`+key+`"`)
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err != nil {
		return err
	}
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("the answer was %s", reply.Status)
	}
	return json.Unmarshal(text, answer)
}

package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
)

// Endpoint is a route of an API that follows the Idempotency-Key draft. Route
// and KeyLifetime are required.
type Endpoint struct {
	Route Route
	// KeyLifetime is how long the API says that it remembers a key. It has no
	// default, since too long a guess would allow a duplicate.
	KeyLifetime time.Duration

	// KeyHeader defaults to Idempotency-Key.
	KeyHeader string
	// BareKey sends the key without the quotes that the draft asks for.
	BareKey bool
	// ContentType defaults to application/json.
	ContentType string

	// Outcome, if set, sees every reply first, for what the API adds to the
	// draft, such as a 402 for a declined card. Nil leaves it to the draft.
	Outcome func(*Reply) error
}

func (e Endpoint) check() error {
	if err := e.Route.Check(); err != nil {
		return fmt.Errorf("httpapi: Route: %w", err)
	}
	if e.KeyLifetime <= 0 {
		return errors.New("httpapi: KeyLifetime is required")
	}
	return nil
}

// write makes one attempt, and returns a reply only if it is a success.
func (e Endpoint) write(ctx context.Context, c *Client, r Request) (*Reply, error) {
	key := r.Key
	if !e.BareKey {
		key = strconv.Quote(key) // on printable ASCII, the same as RFC 8941's quoting
	}
	r.Route, r.Header = e.Route, http.Header{
		cmp.Or(e.KeyHeader, "Idempotency-Key"): {key},
		"Content-Type":                         {cmp.Or(e.ContentType, "application/json")},
	}
	reply, err := c.Do(ctx, r)
	if err == nil && e.Outcome != nil {
		err = e.Outcome(reply)
	}
	if err != nil {
		return nil, err
	}
	object := reply.Object()
	switch succeeded := reply.Status/100 == 2; {
	case succeeded && json.Valid(reply.Body) && !object.HasError():
		return reply, nil
	case succeeded && reply.Status != http.StatusOK && reply.Empty():
		return reply, nil
	case object == nil:
	case reply.Status == http.StatusConflict:
		return nil, reply.Err(saga.KindUnknown, "idempotency_in_progress", "a request with this key is still being processed")
	case reply.Status == http.StatusUnprocessableEntity:
		return nil, reply.Err(saga.KindDuplicate, "idempotency_key_reused", "the key was first used for another request")
	case reply.Refuses():
		return nil, reply.Rejection()
	}
	return nil, reply.Undecided()
}

// Provider returns a provider that sends every kind of document to one endpoint,
// under the document's key. The route's placeholders are {kind}, {number},
// {clave} and the document's Params. A member id of the reply is the receipt's ID.
func Provider(name string, c *Client, e Endpoint) (steps.Provider, error) {
	if err := e.check(); err != nil {
		return steps.Provider{}, err
	}
	values := func(r steps.Request) map[string]string {
		all := map[string]string{"kind": string(r.Kind), "number": r.Number, "clave": r.Clave}
		maps.Copy(all, r.Params)
		return all
	}
	return steps.Provider{
		Name: name, KeyLifetime: e.KeyLifetime, Limit: c.Limit(),
		Check: func(r steps.Request) error {
			_, err := e.Route.fill(values(r), nil)
			return err
		},
		Destination: func(r steps.Request) steps.Destination {
			return steps.Destination{Endpoint: name + " " + e.address(c), Key: r.Key.Header(r.Tenant), Credentials: c.account}
		},
		Send: func(ctx context.Context, r steps.Request) (steps.Receipt, error) {
			reply, err := e.write(ctx, c, Request{Key: r.Key.Header(r.Tenant), Values: values(r), Body: r.Body, Attempt: r.Attempt})
			if err != nil {
				return steps.Receipt{}, err
			}
			return steps.Receipt{ID: reply.Object().Text("id"), Reply: reply.Text()}, nil
		},
	}, nil
}

// address has the path and the header too, since an API may keep each route's
// keys apart, and knows a key by one spelling.
func (e Endpoint) address(c *Client) string {
	method, path, _ := e.Route.split()
	address := method + " " + c.BaseURL() + path
	if e.KeyHeader != "" {
		address += " " + strings.ToLower(e.KeyHeader)
	}
	if e.BareKey {
		address += " bare"
	}
	return address
}

// Step returns a saga step that sends its input as JSON and reads its result
// from the reply. Members of that JSON fill the route's placeholders. The wire
// key is key(in).Child(name), so two steps never share one.
func Step[In, Out any](name string, key func(In) keys.Key, c *Client, e Endpoint) (saga.Step[In, Out], error) {
	if err := e.check(); err != nil {
		return saga.Step[In, Out]{}, err
	}
	if key == nil {
		return saga.Step[In, Out]{}, errors.New("httpapi: a step needs a key function")
	}
	return saga.Step[In, Out]{
		Name: name, Key: key, KeyLifetime: e.KeyLifetime, Limit: c.Limit(),
		Destination: func(*saga.Call, In) string { return e.address(c) + " as " + cmp.Or(c.account, "nobody") },
		Do: func(ctx context.Context, call *saga.Call, in In) (out Out, err error) {
			wire := call.BusinessKey.Child(name)
			body, err := json.Marshal(in)
			if err = errors.Join(err, wire.Err()); err != nil {
				return out, saga.Park("bad_request", err)
			}
			values, members := map[string]string{}, parseObject(body)
			for member := range members {
				values[member] = members.Text(member)
			}
			reply, err := e.write(ctx, c, Request{Key: wire.Header(call.Run.Tenant), Values: values, Body: body, Attempt: call.Attempt})
			if err != nil || reply.Empty() {
				return out, err
			}
			if err := json.Unmarshal(reply.Body, &out); err != nil {
				failure := reply.Err(saga.KindParked, "unrecognised_reply", "the reply does not fit the step's result: "+err.Error())
				failure.Unknown = true
				return out, failure
			}
			return out, nil
		},
	}, nil
}

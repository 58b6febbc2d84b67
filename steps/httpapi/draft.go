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
	"github.com/folio/folio/steps/internal/park"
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
	// Succeeded, if set, says which 2xx replies are the API's own success. By
	// default that is one that reports no failure and, if it is a 200, names
	// what it made, says that it succeeded, or holds the step's result.
	Succeeded func(*Reply) bool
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
// confirms tells the API's own 200 from anybody else's.
func (e Endpoint) write(ctx context.Context, c *Client, r Request, confirms func(*Reply) bool) (*Reply, error) {
	key := r.Key
	if !e.BareKey {
		key = strconv.Quote(key) // on printable ASCII, the same as RFC 8941's quoting
	}
	r.Route, r.Header = e.Route, http.Header{
		cmp.Or(e.KeyHeader, "Idempotency-Key"): {key},
		"Content-Type":                         {cmp.Or(e.ContentType, "application/json")},
	}
	reply, err := c.Do(ctx, r)
	if err != nil {
		return nil, err
	}
	if e.Outcome != nil {
		// A hook that takes every 422 for a bad body must not reject a used key.
		if err := e.Outcome(reply); errors.Is(err, saga.ErrRejected) && e.aboutKey(reply) {
			return nil, reply.duplicate()
		} else if err != nil {
			return nil, err
		}
	}
	if e.succeeded(reply, confirms) {
		return reply, nil
	}
	return nil, e.failure(reply)
}

func (e Endpoint) succeeded(reply *Reply, confirms func(*Reply) bool) bool {
	switch {
	case reply.Status/100 != 2:
		return false
	case e.Succeeded != nil:
		return e.Succeeded(reply)
	case reply.Failed():
		return false
	case reply.Status == http.StatusCreated, reply.Status == http.StatusAccepted, reply.Status == http.StatusNoContent:
		// Only something that took the write answers so.
		return reply.Empty() || reply.Object() != nil && !reply.complains() || confirms(reply)
	}
	return confirms(reply)
}

func (e Endpoint) failure(reply *Reply) error {
	isObject := reply.Object() != nil
	aboutCaller := reply.Status == http.StatusUnauthorized || reply.Status == http.StatusTooManyRequests
	refused := reply.Status/100 == 4 && !aboutCaller || reply.Status/100 == 2 && reply.Failed()
	switch {
	case reply.Status == http.StatusConflict && isObject && !changedWords.Match(reply.words()):
		return reply.Err(saga.KindUnknown, string(park.InProgress), "a request with this key is still being processed")
	case reply.Status == http.StatusConflict && !isObject:
	case reply.Status == http.StatusConflict, reply.Status == http.StatusUnprocessableEntity && isObject, refused && e.aboutKey(reply):
		return reply.duplicate()
	case reply.Refuses() && isObject:
		return reply.Rejection()
	}
	return reply.Undecided()
}

// aboutKey also knows the key by the name of the endpoint's own header.
func (e Endpoint) aboutKey(reply *Reply) bool {
	header := plain(strings.TrimPrefix(strings.ToLower(e.KeyHeader), "x-"))
	return reply.speaksOfRepeat() || header != "" && strings.Contains(plain(string(reply.words())), header)
}

// Provider returns a provider that sends every kind of document to one endpoint,
// under the document's key. The route's placeholders are {kind}, {number},
// {clave} and the document's Params. The receipt has the reply's id, number and clave.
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
			reply, err := e.write(ctx, c, Request{Key: r.Key.Header(r.Tenant), Values: values(r), Body: r.Body, Attempt: r.Attempt}, (*Reply).confirms)
			if err == nil && e.Succeeded == nil && reply.unfiled() {
				err = reply.Undecided()
			}
			if err != nil {
				return steps.Receipt{}, err
			}
			return receipt(r, reply), nil
		},
	}, nil
}

func receipt(r steps.Request, reply *Reply) steps.Receipt {
	top := firstObject(reply.Body)
	data := top.Object("data")
	field := func(name string) string { return cmp.Or(top.Text(name), data.Text(name)) }
	out := steps.Receipt{ID: field("id"), Number: cmp.Or(field("consecutive_number"), field("number")), Reply: reply.Text()}
	if r.Kind != steps.KindReceiverMessage { // whose clave would be the supplier's
		out.Clave = field("clave")
	}
	return out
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
// key is key(in).Child(name), so two steps never share one. If the step is made
// Private, call.Key takes the place of key(in), so that two runs never do.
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
			wire := call.Key.Child(name)
			if call.Shared {
				wire = call.BusinessKey.Child(name)
			}
			body, err := json.Marshal(in)
			if err = errors.Join(err, wire.Err()); err != nil {
				return out, park.BadRequest.Because(err)
			}
			values, members := map[string]string{}, parseObject(body)
			for member := range members {
				values[member] = members.Text(member)
			}
			reply, err := e.write(ctx, c, Request{Key: wire.Header(call.Run.Tenant), Values: values, Body: body, Attempt: call.Attempt}, confirmsResult[Out]())
			if err != nil {
				return out, err
			}
			return decodeResult[Out](reply)
		},
	}, nil
}

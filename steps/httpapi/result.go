package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps/internal/park"
)

// confirmsResult returns the test of a 200 for a step with that result. A result
// that holds something is its own evidence, which decodeResult checks.
func confirmsResult[Out any]() func(*Reply) bool {
	if reflect.TypeFor[Out]().Size() == 0 {
		return (*Reply).confirms
	}
	return func(r *Reply) bool {
		body := plain(string(r.Body))
		return json.Valid(r.Body) && body != "null" && body != "{}"
	}
}

// decodeResult never passes off a zero value as the answer to a reply that is
// about something else.
func decodeResult[Out any](reply *Reply) (out Out, err error) {
	if reply.Empty() || reflect.TypeFor[Out]().Size() == 0 {
		return out, nil
	}
	if err = json.Unmarshal(reply.Body, &out); err == nil && !sharesMember(reply.Object(), out) {
		err = errors.New("it has none of the result's fields")
	}
	if err != nil {
		failure := reply.Err(saga.KindParked, string(park.UnrecognisedReply), "the reply does not fit the step's result: "+err.Error())
		failure.Unknown = true
		return out, failure
	}
	return out, nil
}

// sharesMember reports whether any of an object's members went into out.
func sharesMember[Out any](members Object, out Out) bool {
	if value := reflect.Indirect(reflect.ValueOf(out)); len(members) == 0 || value.Kind() != reflect.Struct || !value.IsZero() {
		return true
	}
	// The values may all be zero, so ask the decoder which names it knows.
	for name := range members {
		alone, _ := json.Marshal(Object{name: nil}) // a name and null always encode
		decoder := json.NewDecoder(bytes.NewReader(alone))
		decoder.DisallowUnknownFields()
		if decoder.Decode(new(Out)) == nil {
			return true
		}
	}
	return false
}

package providertest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"
)

// AsterDocumentsRoute is the one route that Aster documents in public.
const AsterDocumentsRoute = "/api/v1/electronic-documents"

// These routes are the simulator's own inventions. Aster's are in its API
// contracts, and will differ.
const (
	AsterCreditNoteRoute      = "/simulator/credit-notes"
	AsterReceiverMessageRoute = "/simulator/receiver-messages"
	// AsterAnnulRoute takes the document's id, clave, number or wire key for {id}.
	AsterAnnulRoute = "/simulator/documents/{id}/annul"
	// AsterLookupRoute answers a GET with ?key= or ?number= with a JSON array of
	// the organisation's documents, each with its body in base64.
	AsterLookupRoute = "/simulator/documents"
)

const (
	asterKeyLength   = 255
	asterKeyLifetime = 24 * time.Hour
)

// Envelope is a way to wrap an error code in JSON. Aster's page on idempotency
// shows none, so a client should pass with all of them.
type Envelope int

// The envelopes, shown with the code c and the message m.
const (
	NestedEnvelope  Envelope = iota // {"error":{"code":c,"message":m}}
	FlatEnvelope                    // {"code":c,"message":m}
	StringEnvelope                  // {"error":c,"message":m}
	ListEnvelope                    // {"errors":[{"code":c,"detail":m}]}
	ProblemEnvelope                 // {"code":c,"detail":m,"status":…,"title":…} as application/problem+json
)

func (e Envelope) wrap(status int, code, message string) Reply {
	switch e {
	case FlatEnvelope:
		return jsonReply(status, object{"code": code, "message": message})
	case StringEnvelope:
		return jsonReply(status, object{"error": code, "message": message})
	case ListEnvelope:
		return jsonReply(status, object{"errors": []object{{"code": code, "detail": message}}})
	case ProblemEnvelope:
		return jsonReply(status, object{"code": code, "detail": message, "status": status, "title": http.StatusText(status)}).
			with("Content-Type", "application/problem+json")
	default:
		return jsonReply(status, object{"error": object{"code": code, "message": message}})
	}
}

// AsterUser is whom an API key belongs to. Idempotency keys are scoped to both
// fields; numbers to the organisation.
type AsterUser struct{ Organization, User string }

// AsterConfig configures NewAster. The zero value works.
type AsterConfig struct {
	// Addr is the loopback address to listen on. Default: a free port.
	Addr string
	// Now is the clock that Advance adds to. Default: time.Now.
	Now func() time.Time
	// Keys are the valid API keys. By default any non-empty key is valid, each
	// as another user of one organisation.
	Keys map[string]AsterUser
	// Envelope wraps the errors. Default: NestedEnvelope.
	Envelope Envelope
	// Validate refuses a write with a stored 422 validation_failed by returning
	// an error. Hooks run one at a time, and may read the records.
	Validate func(Document) error
}

// Aster simulates Aster's API. It takes any JSON, and reads only the top-level
// consecutive_number and clave. Its answer, a 201 with id, consecutive_number,
// clave, kind and status, is an invention.
type Aster struct {
	*Server
	config AsterConfig
	keys   keyStore
	last   map[asterSeries]int
}

type asterSeries struct {
	organization string
	kind         Kind
}

// NewAster starts an Aster simulator. The caller must close it.
func NewAster(config AsterConfig) (*Aster, error) {
	config.Keys = maps.Clone(config.Keys)
	a := &Aster{
		config: config,
		keys:   keyStore{lifetime: asterKeyLifetime, replayFlag: "Idempotent-Replayed"},
		last:   map[asterSeries]int{},
	}
	a.Server = newServer(config.Now, dialect{
		key:  func(r *http.Request, _ []byte) string { return r.Header.Get("X-Idempotency-Key") },
		fail: config.Envelope.wrap,
	})
	a.route("POST "+AsterDocumentsRoute, a.write(Invoice, a.create))
	a.route("POST "+AsterCreditNoteRoute, a.write(CreditNote, a.create))
	a.route("POST "+AsterReceiverMessageRoute, a.write(ReceiverMessage, a.create))
	a.route("POST "+AsterAnnulRoute, a.write(Annulment, a.annul))
	a.route("GET "+AsterLookupRoute, a.withKey(a.lookUp))
	if err := a.listen(config.Addr); err != nil {
		return nil, err
	}
	return a, nil
}

func (a *Aster) withKey(h func(*call, AsterUser) Reply) handler {
	return func(c *call) Reply {
		key := c.bearer()
		user, ok := a.config.Keys[key]
		if len(a.config.Keys) == 0 {
			user, ok = AsterUser{Organization: "default", User: key}, key != ""
		}
		if !ok || a.isRevoked(key) {
			return a.dialect.fail(http.StatusUnauthorized, "unauthorized", "the API key is missing, unknown or revoked")
		}
		return h(c, user)
	}
}

// write puts the rules that every write shares in front of do.
func (a *Aster) write(kind Kind, do func(*call, Document) Reply) handler {
	return a.withKey(func(c *call, user AsterUser) Reply {
		if utf8.RuneCountInString(c.Key) > asterKeyLength {
			return a.dialect.fail(http.StatusBadRequest, "invalid_idempotency_key", "the key is over 255 characters")
		}
		return a.once(&a.keys, scopedKey{user.Organization, user.User, c.Key}, c, func(c *call) Reply {
			if !json.Valid(c.Body) && (kind != Annulment || len(c.Body) > 0) {
				return a.dialect.fail(http.StatusBadRequest, "invalid_json", "the body is not JSON")
			}
			d := Document{Key: c.Key, Account: user.Organization, Kind: kind, Route: c.Route, Body: c.Body, Status: Accepted}
			if kind != Annulment {
				d.Number, d.Clave = asterFields(c.Body)
			}
			if err := judge(a.config.Validate, d); err != nil {
				return a.dialect.fail(http.StatusUnprocessableEntity, "validation_failed", err.Error())
			}
			return do(c, d)
		})
	})
}

// asterFields reads the two fields as text, whether they are strings or numbers.
func asterFields(body []byte) (number, clave string) {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(body, &fields) // JSON that is no object has no fields
	text := func(raw json.RawMessage) (s string) {
		if json.Unmarshal(raw, &s) != nil {
			return string(raw)
		}
		return s
	}
	return text(fields["consecutive_number"]), text(fields["clave"])
}

func (a *Aster) create(_ *call, d Document) Reply {
	taken := func(number string) bool {
		return a.issued.has(byNumber, number, func(held Document) bool { return held.Kind == d.Kind && held.heldBy(d.Account) })
	}
	if taken(d.Number) {
		return a.dialect.fail(http.StatusConflict, "duplicate_consecutive", "the consecutive number has been used")
	}
	for series := (asterSeries{d.Account, d.Kind}); d.Number == "" || taken(d.Number); {
		a.last[series]++
		d.Number = strconv.Itoa(a.last[series])
	}
	d, _ = a.issue(d)
	return jsonReply(http.StatusCreated, asterView(d))
}

func (a *Aster) annul(c *call, d Document) Reply {
	// Numbers repeat across kinds, so an invoice is preferred.
	for _, kind := range []Kind{Invoice, CreditNote} {
		for _, f := range []field{byID, byClave, byNumber, byKey} {
			target, entry := a.issued.first(f, c.raw.PathValue("id"), func(held Document) bool {
				return held.heldBy(d.Account) && held.Kind == kind
			})
			if entry < 0 {
				continue
			}
			if target.Status != Accepted {
				return a.dialect.fail(http.StatusUnprocessableEntity, "not_annullable", "the document is "+string(target.Status))
			}
			d.Target = target.ID
			a.issue(d)
			return jsonReply(http.StatusOK, asterView(a.issued.setStatus(entry, Annulled, "")))
		}
	}
	return a.dialect.fail(http.StatusNotFound, "document_not_found", "there is no such document")
}

func (a *Aster) lookUp(c *call, user AsterUser) Reply {
	query := c.raw.URL.Query()
	if cmp.Or(query.Get("key"), query.Get("number")) == "" {
		return a.dialect.fail(http.StatusBadRequest, "invalid_query", "give a key or a number")
	}
	found := a.ByNumber(query.Get("number"))
	if key := query.Get("key"); key != "" {
		found = a.ByKey(key)
	}
	views := []object{}
	for _, d := range found {
		if d.heldBy(user.Organization) {
			view := asterView(d)
			view["key"], view["body"] = d.Key, d.Body
			views = append(views, view)
		}
	}
	return jsonReply(http.StatusOK, views)
}

func asterView(d Document) object {
	return object{"id": d.ID, "consecutive_number": d.Number, "clave": d.Clave, "kind": d.Kind, "status": d.Status}
}

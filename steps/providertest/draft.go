package providertest

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// DraftAPIConfig configures NewDraftAPI. The zero value works.
type DraftAPIConfig struct {
	// Addr is the loopback address to listen on. Default: a free port.
	Addr string
	// Now is the clock that Advance adds to. Default: time.Now.
	Now func() time.Time
	// KeyLifetime counts from a key's first request. Default: 24 hours.
	KeyLifetime time.Duration
	// BareKeys also takes keys without the quotes that the draft requires, as
	// many real APIs do.
	BareKeys bool
	// Validate refuses a write with a stored 400 by returning an error; the
	// draft keeps 422 for a reused key. Hooks run one at a time, and may read
	// the records.
	Validate func(Document) error
}

// DraftAPI simulates an API that follows the IETF Idempotency-Key draft. It
// takes any body by POST, PUT, PATCH or DELETE on any path, and answers 201 with
// {"id":…}. A bearer token is optional, and scopes the keys. Unlike Aster it
// stores a 5xx too, and does not mark replays.
type DraftAPI struct {
	*Server
	config DraftAPIConfig
	keys   keyStore
}

// NewDraftAPI starts a DraftAPI. The caller must close it.
func NewDraftAPI(config DraftAPIConfig) (*DraftAPI, error) {
	a := &DraftAPI{config: config, keys: keyStore{lifetime: cmp.Or(config.KeyLifetime, 24*time.Hour), stores5xx: true}}
	a.Server = newServer(config.Now, dialect{key: a.key, fail: ProblemEnvelope.wrap})
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		a.route(method+" /", a.write)
	}
	if err := a.listen(config.Addr); err != nil {
		return nil, err
	}
	return a, nil
}

// structuredString is RFC 8941's: printable ASCII, with only \" and \\ escaped.
var structuredString = regexp.MustCompile(`^"([ !#-\[\]-~]|\\["\\])*"$`)

func (a *DraftAPI) key(r *http.Request, _ []byte) string {
	value := r.Header.Get("Idempotency-Key")
	if structuredString.MatchString(value) {
		key, _ := strconv.Unquote(value) // such a string is a Go literal too
		return key
	}
	if a.config.BareKeys {
		return value
	}
	return ""
}

func (a *DraftAPI) write(c *call) Reply {
	if a.isRevoked(c.bearer()) {
		return a.dialect.fail(http.StatusUnauthorized, "unauthorized", "the token is revoked")
	}
	if c.Key == "" {
		return a.dialect.fail(http.StatusBadRequest, "invalid_idempotency_key", "Idempotency-Key must be a quoted, non-empty string")
	}
	return a.once(&a.keys, scopedKey{account: c.bearer(), key: c.Key}, c, func(c *call) Reply {
		d := Document{Key: c.Key, Account: c.bearer(), Kind: Other, Route: c.Route, Body: c.Body, Status: Accepted}
		if err := judge(a.config.Validate, d); err != nil {
			return a.dialect.fail(http.StatusBadRequest, "validation_failed", err.Error())
		}
		d, _ = a.issue(d)
		return jsonReply(http.StatusCreated, object{"id": d.ID})
	})
}

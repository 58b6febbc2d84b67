package providertest

import (
	"bytes"
	"net/http"
	"time"
)

// keyStore is the stored-answer idempotency of Aster and of the IETF draft.
type keyStore struct {
	lifetime   time.Duration
	stores5xx  bool
	replayFlag string // the header that marks a replay, if any
	answers    map[scopedKey]*storedAnswer
}

type scopedKey struct{ account, user, key string }

type storedAnswer struct {
	target  string
	body    []byte
	expires time.Time
	reply   Reply // without a status while the first request runs
}

// once runs h unless key has been seen within its lifetime. A call without a key
// always runs.
func (s *Server) once(store *keyStore, key scopedKey, c *call, h handler) Reply {
	if key.key == "" {
		s.hold(c)
		return h(c)
	}
	now, target := s.Now(), c.Method+" "+c.raw.URL.RequestURI()
	if seen := store.answers[key]; seen != nil && now.Before(seen.expires) {
		switch {
		case seen.reply.Status == 0:
			return s.dialect.fail(http.StatusConflict, "idempotency_in_progress", "a request with this key is still being processed")
		case seen.target != target || !bytes.Equal(seen.body, c.Body):
			return s.dialect.fail(http.StatusUnprocessableEntity, "idempotency_key_reused", "this key was used with another body or route")
		case store.replayFlag != "":
			return seen.reply.with(store.replayFlag, "true")
		}
		return seen.reply
	}

	answer := &storedAnswer{target: target, body: c.Body, expires: now.Add(store.lifetime)}
	if store.answers == nil {
		store.answers = map[scopedKey]*storedAnswer{}
	}
	store.answers[key] = answer
	s.hold(c)
	answer.reply = h(c)
	if c.fault.Crash {
		answer.reply = s.crashed()
	}
	if answer.reply.Status >= 500 && !store.stores5xx {
		answer.expires = time.Time{}
	}
	return answer.reply
}

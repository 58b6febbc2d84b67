package providertest

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

// access knows which credentials are revoked and which tokens are live.
type access struct {
	mu      sync.Mutex
	revoked map[string]bool
	tokens  map[string]token
}

type token struct {
	owner   string
	refresh bool
	expires time.Time
}

// Revoke refuses an API key, an OAuth client id or a user name from now on,
// along with its tokens.
func (s *Server) Revoke(credential string) {
	s.access.mu.Lock()
	defer s.access.mu.Unlock()
	if s.access.revoked == nil {
		s.access.revoked = map[string]bool{}
	}
	s.access.revoked[credential] = true
}

// Restore undoes Revoke.
func (s *Server) Restore(credential string) {
	s.access.mu.Lock()
	defer s.access.mu.Unlock()
	delete(s.access.revoked, credential)
}

// RevokeTokens ends every access and refresh token given out so far. Clients
// can get new ones.
func (s *Server) RevokeTokens() {
	s.access.mu.Lock()
	defer s.access.mu.Unlock()
	clear(s.access.tokens)
}

func (s *Server) isRevoked(credential string) bool {
	s.access.mu.Lock()
	defer s.access.mu.Unlock()
	return s.access.revoked[credential]
}

// logsIn checks a name and its secret; without accounts, any non-empty pair will do.
func (s *Server) logsIn(accounts map[string]string, name, secret string) bool {
	return name != "" && secret != "" && (len(accounts) == 0 || accounts[name] == secret) && !s.isRevoked(name)
}

func (s *Server) grant(owner string, refresh bool, lifetime time.Duration) string {
	value, expires := rand.Text(), s.Now().Add(lifetime)
	s.access.mu.Lock()
	defer s.access.mu.Unlock()
	if s.access.tokens == nil {
		s.access.tokens = map[string]token{}
	}
	s.access.tokens[value] = token{owner, refresh, expires}
	return value
}

func (s *Server) tokenOwner(value string, refresh bool) (string, bool) {
	now := s.Now()
	s.access.mu.Lock()
	defer s.access.mu.Unlock()
	t, ok := s.access.tokens[value]
	return t.owner, ok && t.refresh == refresh && now.Before(t.expires) && !s.access.revoked[t.owner]
}

// withToken answers status unless the call has a live access token.
func (s *Server) withToken(status int, h handler) handler {
	return func(c *call) Reply {
		if _, ok := s.tokenOwner(c.bearer(), false); !ok {
			return s.dialect.fail(status, "unauthorized", "the token is missing, expired or revoked")
		}
		return h(c)
	}
}

func (c *call) bearer() string {
	scheme, value, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "bearer") {
		return ""
	}
	return value
}

// form is the body of a token request; a malformed field reads as missing.
func (c *call) form() url.Values {
	values, _ := url.ParseQuery(string(c.Body))
	return values
}

func (s *Server) tokenReply(owner string, lifetime time.Duration, fields object) Reply {
	fields["access_token"], fields["expires_in"] = s.grant(owner, false, lifetime), int(lifetime.Seconds())
	return jsonReply(http.StatusOK, fields)
}

func oauthError(status int, code string) Reply { return jsonReply(status, object{"error": code}) }

package httpapi

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/driver"
)

// Config configures a Client. Only BaseURL is required.
type Config struct {
	// BaseURL is what every route is appended to. It has no default, and no
	// user name, query or fragment.
	BaseURL string
	// AllowHTTP permits plain http to a host other than loopback, which shows
	// credentials and documents to the network.
	AllowHTTP bool

	// Token is a fixed bearer token, such as an API key, and OAuth fetches
	// tokens instead. Set one or neither.
	Token string
	OAuth *OAuth
	// Header goes with every request, and so does SecretHeader, whose values
	// are credentials.
	Header, SecretHeader http.Header
	// Account names whose credentials these are, so that they can be replaced
	// while an outcome is unknown. Keep a name only while the API keeps the
	// same idempotency keys for them. The default is a digest of the credentials.
	Account string

	// Transport must not retry. The default is shared by all clients, honours
	// HTTPS_PROXY, and keeps 1,024 idle connections to a host.
	Transport http.RoundTripper
	// MaxReply is the size of the largest reply that is read. The default is 2 MiB.
	MaxReply int64
}

// Client makes the requests of one account at one API. It is safe for
// concurrent use, and printing it shows no credentials.
type Client struct {
	base      *url.URL
	account   string
	limit     string
	transport http.RoundTripper
	maxReply  int64
	access    *access
}

// access is behind a pointer, where fmt does not look.
type access struct {
	header http.Header
	tokens *tokens
	// carried are the secrets in every request, and all adds those that only
	// the token endpoint sees.
	carried, all secrets
}

var sharedTransport = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	MaxIdleConnsPerHost: 1024,
	// Below the usual keep-alive of a load balancer: a connection that closes
	// under a request leaves its outcome unknown.
	IdleConnTimeout:     45 * time.Second,
	TLSHandshakeTimeout: 10 * time.Second,
	// Every request to a host shares one HTTP/2 connection. Without pings, one
	// that has gone silent times them all out until TCP gives up.
	HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 10 * time.Second},
}

// New returns a client. It makes no request.
func New(config Config) (*Client, error) {
	base, err := parseURL("BaseURL", strings.TrimRight(strings.TrimSpace(config.BaseURL), "/"), config.AllowHTTP)
	if err != nil {
		return nil, err
	}
	if config.MaxReply < 0 {
		return nil, errors.New("MaxReply is negative")
	}
	c := &Client{base: base, transport: config.Transport, maxReply: cmp.Or(config.MaxReply, 2<<20), access: &access{header: http.Header{}}}
	if c.transport == nil {
		c.transport = sharedTransport
	}

	secret := http.Header{}
	maps.Copy(secret, config.SecretHeader)
	if token := strings.TrimSpace(config.Token); token != "" {
		if config.OAuth != nil {
			return nil, errors.New("both Token and OAuth are set")
		}
		secret.Set("Authorization", "Bearer "+token)
	}
	if err := errors.Join(addHeader(c.access.header, config.Header), addHeader(c.access.header, secret)); err != nil {
		return nil, err
	}
	var identity []string
	for _, name := range slices.Sorted(maps.Keys(secret)) {
		for _, value := range secret[name] {
			identity = append(identity, strings.TrimSpace(value))
			c.access.carried = c.access.carried.with(value)
		}
	}
	c.access.all = c.access.carried
	if o := config.OAuth; o != nil {
		if c.access.tokens, err = newTokens(c, *o, config.AllowHTTP); err != nil {
			return nil, err
		}
		// A new secret for the same client and user is the same account.
		identity = []string{o.ClientID, o.Username}
		c.access.all = c.access.all.with(o.ClientSecret).with(o.Password)
	}
	if c.account = config.Account; c.account == "" && identity != nil {
		digest := sha256.Sum256(fmt.Appendf(nil, "folio credentials %q", identity))
		c.account = fmt.Sprintf("sha256:%x", digest[:8])
	}
	// A plain header may say whose request it is, too.
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", base, c.account, config.Header))
	c.limit = fmt.Sprintf("%s %x", driver.Clip(base.Host, 128), digest[:8])
	return c, nil
}

// BaseURL returns the base URL, without a final slash.
func (c *Client) BaseURL() string { return c.base.String() }

// Account returns Config.Account, or else a one-way digest of the credentials.
func (c *Client) Account() string { return c.account }

// Limit returns a limit for the steps that use the client, under which one
// Retry-After holds back all of the account's requests. Its name is the host and
// a digest of the base URL, the account and Config.Header.
func (c *Client) Limit() saga.Limit { return saga.Limit{Name: c.limit} }

// parseURL never quotes raw, as what is wrong with it may be a password.
func parseURL(field, raw string, allowHTTP bool) (*url.URL, error) {
	u, err := url.Parse(raw)
	switch {
	case raw == "":
		return nil, fmt.Errorf("%s is required", field)
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return nil, fmt.Errorf("%s is not an absolute http or https URL", field)
	case u.User != nil:
		return nil, fmt.Errorf("%s holds a user name or password", field)
	case strings.ContainsAny(raw, "?#"):
		return nil, fmt.Errorf("%s has a query or a fragment", field)
	}
	u.Host = strings.ToLower(u.Host)
	address, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme == "http" && !allowHTTP && !address.IsLoopback() && u.Hostname() != "localhost" {
		return nil, fmt.Errorf("%s is plain http to a host other than loopback: use https, or set AllowHTTP", field)
	}
	return u, nil
}

func addHeader(to, from http.Header) error {
	for name, values := range from {
		to.Del(name)
		for _, value := range values {
			if value = strings.TrimSpace(value); !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return fmt.Errorf("the header %q has a character that HTTP does not allow", name)
			}
			to.Add(name, value)
		}
	}
	return nil
}

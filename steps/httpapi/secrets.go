package httpapi

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// shortestSecret keeps a placeholder such as "k" from garbling every reply.
const shortestSecret = 6

// secrets holds credentials, in each spelling in which a server may echo them.
type secrets []string

func (s secrets) with(value string) secrets {
	value = strings.TrimSpace(value)
	if scheme, rest, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "bearer") || strings.EqualFold(scheme, "basic") {
		value = rest
	}
	if len(value) < shortestSecret {
		return s
	}
	quoted, _ := json.Marshal(value) // a string always encodes
	escaped := string(quoted[1 : len(quoted)-1])
	return append(slices.Clip(s), slices.Compact([]string{
		value, escaped, strings.ReplaceAll(escaped, "/", `\/`), url.QueryEscape(value),
		base64.RawStdEncoding.EncodeToString([]byte(value)),
	})...)
}

func (s secrets) hide(text string) string {
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, "[redacted]")
	}
	return text
}

package keys

import (
	"encoding/binary"
	"strings"

	"github.com/google/uuid"
)

// Providers remember the wire forms, so changing anything in this file would
// send finished operations again under new keys.
const (
	maxHeader = 255

	// An escaped percent sign is always followed by upper-case hex, so no key or
	// tenant can spell these two.
	headerTenantMark = "%t="
	headerDigestMark = "%h="
)

var uuidNamespace = uuid.MustParse("6d1f0c52-8b3e-4a97-b5d4-2c7e9a41f083")

// Header returns the key for an idempotency header, such as Aster's
// X-Idempotency-Key: at most 255 characters of printable ASCII, different for
// every key and tenant.
//
// In the default tenant, "", an ordinary ASCII key is sent as it is. Bytes
// outside printable ASCII, a percent sign, and a space at either end are
// percent-encoded. Any other tenant is put in front: %t=acme:pedido-1042. A value
// that would be too long is cut, and ends in "%h=" and the SHA-256 of the whole.
//
// An invalid key gives "", which must not be sent: check [Key.Err] first.
func (k Key) Header(tenant string) string {
	if k.text == "" {
		return ""
	}
	value := percentEncode(k.text)
	if tenant != "" {
		value = headerTenantMark + strings.ReplaceAll(percentEncode(tenant), ":", "%3A") + ":" + value
	}
	if len(value) <= maxHeader {
		return value
	}
	tail := headerDigestMark + digest(value)
	return value[:maxHeader-len(tail)] + tail
}

// percentEncode differs from url.PathEscape in leaving all the ASCII punctuation
// that a header can carry, so that a key reads the same in the provider's records.
func percentEncode(s string) string {
	const hexDigits = "0123456789ABCDEF"
	var out []byte
	copied := 0
	for i := range len(s) {
		c := s[i]
		if c < ' ' || c > '~' || c == '%' || c == ' ' && (i == 0 || i == len(s)-1) {
			out = append(append(out, s[copied:i]...), '%', hexDigits[c>>4], hexDigits[c&0xF])
			copied = i + 1
		}
	}
	if out == nil {
		return s
	}
	return string(out) + s[copied:]
}

// UUID returns the key as a lower-case, name-based (version 5) UUID, such as
// eConnect's X-EConnect-DocumentId takes. It differs for every party, tenant,
// kind of operation and key.
//
// An invalid key gives "", which must not be sent: check [Key.Err] first.
func (k Key) UUID(party, tenant, kind string) string {
	if k.text == "" {
		return ""
	}
	name := make([]byte, 0, 128)
	for _, field := range [...]string{party, tenant, kind, k.text} {
		name = append(binary.BigEndian.AppendUint64(name, uint64(len(field))), field...)
	}
	return uuid.NewSHA1(uuidNamespace, name).String()
}

// Package keys names business operations, so that each takes effect once.
//
// A key names the operation, never the attempt: build it from an id that the
// business already has, such as an order number, and never from the clock or a
// random value.
//
// A key is any UTF-8 without control characters. It is never normalised: letter
// case, surrounding spaces and the way an accent is composed all tell keys
// apart. Text is spelled as given, except where it would read as a key's own
// punctuation: a slash becomes "~2F", and a tilde that would start a revision
// suffix or an escape becomes "~7E".
//
// Constructors return no error, so that they fit in a key function. Bad input
// gives a key whose [Key.Err] names the cause, as does every key derived from it.
package keys

import (
	"errors"
	"fmt"
)

// MaxLength is the most characters of the caller's text that one constructor or
// [Key.Child] takes. Prefixes, suffixes and escapes do not count.
const MaxLength = 255

// ErrInvalid is wrapped by every error of this package.
var ErrInvalid = errors.New("invalid key")

// Key names one business operation. Valid keys are equal, under ==, exactly when
// their strings are. The zero Key is invalid.
type Key struct {
	text  string // as String returns it; empty when invalid
	fault string // why it is invalid; text rather than an error, so that == compares by value
}

func invalid(format string, args ...any) Key {
	return Key{fault: fmt.Sprintf(format, args...)}
}

// String returns the key as it is stored and shown, in at most 1200 bytes.
// [Parse] reads it back. It is empty for an invalid key.
func (k Key) String() string { return k.text }

// IsZero reports whether k is the zero Key. A key made from bad input is not.
func (k Key) IsZero() bool { return k == Key{} }

// Err returns nil for a valid key, and otherwise an error that wraps
// [ErrInvalid] and names the cause.
func (k Key) Err() error {
	if k.text != "" {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrInvalid, k.failed().fault)
}

// failed is what deriving from an invalid key gives. It is never the zero Key,
// which a caller might take for "no key was asked for".
func (k Key) failed() Key {
	if k.IsZero() {
		return Key{fault: "the key is not set"}
	}
	return k
}

// MarshalText returns [Key.String]. The zero Key gives empty text, and any other
// invalid key fails with its cause.
func (k Key) MarshalText() ([]byte, error) {
	if k.fault != "" {
		return nil, k.Err()
	}
	return []byte(k.text), nil
}

// UnmarshalText reads what [Key.MarshalText] wrote. On error k is unchanged.
func (k *Key) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*k = Key{}
		return nil
	}
	parsed, err := Parse(string(text))
	if err == nil {
		*k = parsed
	}
	return err
}

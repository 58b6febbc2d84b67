// Package costarica builds, parses and validates the two identifiers of a Costa
// Rican electronic document, version 4.4: the 20-digit [Consecutivo] and the
// 50-character [Clave].
//
// Both are text, never numbers, so they pass through JSON with every digit and
// leading zero. A value that is not zero is always valid. A private person's
// clave holds their national id, so errors never quote one.
package costarica

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Zone is Costa Rica's time: UTC-6 all year. It is a fixed offset, so it needs no
// time zone database. Use it for a document's FechaEmision, whose date must equal
// the clave's.
var Zone = time.FixedZone("UTC-6", -6*60*60)

// ErrInvalid is wrapped by every error of this package.
var ErrInvalid = errors.New("invalid Costa Rican identifier")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// ParseID returns a taxpayer's id as Hacienda spells it, from the way people type
// it: "3-101-a00001" gives "3101A00001". Spaces, hyphens and leading zeros are
// dropped, and 9 to 12 digits or letters must remain.
func ParseID(typed string) (string, error) {
	id, err := compact("id", typed)
	if err != nil {
		return "", err
	}
	id = strings.TrimLeft(id, "0")
	if len(id) < 9 || len(id) > issuerWidth {
		return "", invalid("id has %d characters, and needs 9 to 12; write each group in full, as in 1-0234-0567", len(id))
	}
	return strings.ToUpper(id), nil
}

// maxTyped is room for a clave with a wide separator after every character.
const maxTyped = 256

// compact drops the separators that typing or pasting leaves in an identifier,
// and refuses anything else but ASCII letters and digits.
func compact(what, typed string) (string, error) {
	if len(typed) > maxTyped {
		return "", invalid("%s is too long: over %d bytes", what, maxTyped)
	}
	kept := make([]byte, 0, len(typed))
	for _, r := range typed {
		switch {
		case '0' <= r && r <= '9', 'A' <= r && r <= 'Z', 'a' <= r && r <= 'z':
			kept = append(kept, byte(r))
		case !unicode.In(r, unicode.White_Space, unicode.Pd, unicode.Cf):
			return "", invalid("%s has the character %q", what, r)
		}
	}
	return string(kept), nil
}

func allDigits(s string) bool { return strings.Trim(s, "0123456789") == "" }

// field returns text[from:to], or nothing for the empty text of a zero value.
func field(text string, from, to int) string {
	if text == "" {
		return ""
	}
	return text[from:to]
}

// number reads a field of validated digits. An empty one is 0.
func number(text string, from, to int) int64 {
	n, _ := strconv.ParseInt(field(text, from, to), 10, 64)
	return n
}

// unmarshal reads empty text as the zero value, and leaves into alone on error.
func unmarshal[T any](into *T, text []byte, parse func(string) (T, error)) (err error) {
	var value T
	if len(text) > 0 {
		if value, err = parse(string(text)); err != nil {
			return err
		}
	}
	*into = value
	return nil
}

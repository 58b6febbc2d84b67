package driver

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ErrTooLarge means that a value is past a limit of size or nesting.
var ErrTooLarge = errors.New("too large")

// CheckText refuses a name or a key that is over limit bytes, is not UTF-8 or
// has a control character. The error calls it what, and never quotes it, as it
// may be personal data.
func CheckText(what, text string, limit int) error {
	switch {
	case len(text) > limit:
		return fmt.Errorf("the %s is %w: it has %d bytes, and the limit is %d", what, ErrTooLarge, len(text), limit)
	case !utf8.ValidString(text):
		return fmt.Errorf("the %s is not UTF-8", what)
	case strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("the %s has a control character", what)
	}
	return nil
}

// Clip makes a message storable: valid UTF-8 of at most size bytes.
func Clip(text string, size int) string {
	text = strings.ToValidUTF8(text[:min(len(text), size)], "\uFFFD")
	return strings.ToValidUTF8(text[:min(len(text), size)], "") // the replacement is longer than what it replaces
}

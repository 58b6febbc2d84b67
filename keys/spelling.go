package keys

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A key's string is segments joined by childMark, each with an optional version.
// Stores and providers remember these spellings: changing one would give
// finished operations new keys, and so repeat them.
const (
	childMark   = "/"
	versionMark = "~v"
	digestMark  = "~sha256-"

	escapedSlash  = "~2F"
	escapedTilde  = "~7E"
	escapedHyphen = "~2D"
)

const (
	maxBytes = 1200
	// maxBaseBytes leaves room for any version, so Revision never overflows.
	maxBaseBytes = maxBytes - len(versionMark+"2147483647")
)

// Parse returns the key whose [Key.String] is s. For text that did not come from
// String, use [Custom].
func Parse(s string) (Key, error) {
	if fault := checkSpelling(s); fault != "" {
		k := Key{fault: fault}
		return k, k.Err()
	}
	return Key{text: s}, nil
}

func checkSpelling(s string) (fault string) {
	if fault := checkBytes("text", s); fault != "" {
		return fault
	}
	if base, _ := cutVersion(s); len(base) > maxBaseBytes {
		return fmt.Sprintf("text is too long: over %d bytes before its version", maxBaseBytes)
	}
	for segment := range strings.SplitSeq(s, childMark) {
		name, digits := cutVersion(segment)
		if blank(name) {
			return "text has a blank part before a slash or a version, or at its end"
		}
		if digits == "" {
			continue
		}
		if n, err := strconv.ParseInt(digits, 10, 32); err != nil || n < 2 || digits[0] == '0' {
			return fmt.Sprintf("version must be from 2 to %d, without leading zeros", maxVersion)
		}
		if _, again := cutVersion(name); again != "" {
			return "text has two versions in a row"
		}
	}
	return ""
}

// cutVersion splits "name~v12" into "name" and "12". Without such a suffix it
// returns s and no digits.
func cutVersion(s string) (name, digits string) {
	end := len(s)
	for end > 0 && '0' <= s[end-1] && s[end-1] <= '9' {
		end--
	}
	if name, ok := strings.CutSuffix(s[:end], versionMark); ok && end < len(s) {
		return name, s[end:]
	}
	return s, ""
}

// escape spells the caller's text so that none of it reads as a mark. An escape
// takes three bytes, so a character never takes more than UTF-8's own four.
func escape(s string) string {
	if strings.IndexByte(s, '/') < 0 && strings.IndexByte(s, '~') < 0 {
		return s
	}
	name, _ := cutVersion(s)
	var b strings.Builder
	for i := range len(s) {
		switch {
		case s[i] == '/':
			b.WriteString(escapedSlash)
		case i == len(name) || startsWithMark(s[i:]):
			b.WriteString(escapedTilde)
		default:
			b.WriteByte(s[i])
		}
	}
	return b.String()
}

func startsWithMark(s string) bool {
	for _, mark := range [...]string{escapedSlash, escapedTilde, escapedHyphen, digestMark} {
		if strings.HasPrefix(s, mark) {
			return true
		}
	}
	return false
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:])
}

// check says what is wrong with a caller's text, or nothing. It never quotes the
// text, which may be huge or personal.
func check(what, s string) (fault string) {
	if len(s) > MaxLength && (len(s) > MaxLength*utf8.UTFMax || utf8.RuneCountInString(s) > MaxLength) {
		return fmt.Sprintf("%s is too long: over %d characters", what, MaxLength)
	}
	return checkBytes(what, s)
}

// checkBytes is check for text that may be as long as a whole key.
func checkBytes(what, s string) (fault string) {
	switch {
	case len(s) > maxBytes:
		return fmt.Sprintf("%s is too long: over %d bytes", what, maxBytes)
	case !utf8.ValidString(s):
		return what + " is not valid UTF-8"
	case blank(s):
		return what + " is blank"
	}
	for i, r := range s {
		if unicode.IsControl(r) {
			return fmt.Sprintf("%s has the control character %U at byte %d", what, r, i)
		}
	}
	return ""
}

// blank counts invisible characters too: an empty cell often holds a byte-order
// mark or a zero-width space, and every such id would share one key.
func blank(s string) bool {
	for _, r := range s {
		if !unicode.IsSpace(r) && (r < utf8.RuneSelf || !unicode.Is(unicode.Cf, r)) {
			return false
		}
	}
	return true
}

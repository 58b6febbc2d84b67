package xades

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"
)

// MaxSize is the largest document that [Signer.Sign] takes, in bytes.
const MaxSize = 8 << 20

const whiteSpace = " \t\r\n"

// declaration captures the version and the encoding. White space before it is not
// strictly XML, but templates often leave some.
var declaration = regexp.MustCompile(`^\s*<\?xml\s+version\s*=\s*["']([\w.]{1,16})["']` +
	`(?:\s+encoding\s*=\s*["']([\w.-]{1,40})["'])?(?:\s+standalone\s*=\s*["'](?:yes|no)["'])?\s*\?>`)

// decode returns a copy of the document as an XML processor first sees it: legal
// characters and LF line ends, with no byte-order mark and no declaration.
func decode(raw []byte) ([]byte, error) {
	if len(raw) > MaxSize {
		return nil, fmt.Errorf("it is too large: over %d bytes", MaxSize)
	}
	if len(raw) >= 2 && (raw[0] == 0 || raw[1] == 0 || string(raw[:2]) == "\xff\xfe" || string(raw[:2]) == "\xfe\xff") {
		return nil, errors.New("it looks like UTF-16 or UTF-32, and must be saved as UTF-8")
	}
	text := bytes.TrimPrefix(raw, []byte("\uFEFF"))
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))

	if found := declaration.FindSubmatch(text); found != nil {
		switch version, encoding := found[1], found[2]; {
		case string(version) != "1.0":
			return nil, fmt.Errorf("it is XML %s, and must be XML 1.0", version)
		case encoding != nil && !bytes.EqualFold(encoding, []byte("UTF-8")):
			return nil, fmt.Errorf("it declares the encoding %s, and must be saved as UTF-8", encoding)
		}
		// Blanked rather than cut, so that errors keep the file's line numbers.
		for i, c := range found[0] {
			if c != '\n' {
				text[i] = ' '
			}
		}
	}
	return text, checkCharacters(text)
}

// checkCharacters covers comments and processing instructions too, which
// encoding/xml does not check.
func checkCharacters(text []byte) error {
	line := 1
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '\n':
			line++
		case r == utf8.RuneError && size == 1:
			return fmt.Errorf("line %d is not valid UTF-8: it may have been saved as Latin-1 or Windows-1252", line)
		case r < ' ' && r != '\t', r == 0xFFFE, r == 0xFFFF:
			return fmt.Errorf("line %d has the character %U, which XML does not allow", line, r)
		}
		text = text[size:]
	}
	return nil
}

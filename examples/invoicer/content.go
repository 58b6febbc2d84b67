package main

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
)

const (
	placeholder = "{{number}}"
	utf8Mark    = "\uFEFF"
)

func takesNumber(body []byte) bool { return bytes.Contains(body, []byte(placeholder)) }

func withNumber(body []byte, number string) []byte {
	if !takesNumber(body) {
		return body
	}
	return bytes.ReplaceAll(body, []byte(placeholder), []byte(number))
}

var placeholderLike = regexp.MustCompile(`\{\{[\s\p{Z}]*\.?(?i:number)[\s\p{Z}]*\}\}`)

// screen says why a file must not be sent. A body is never repaired: what the
// provider gets is the file, byte for byte, apart from its number.
func screen(body []byte, wellFormed func([]byte) error) error {
	// Without its NULs, the ASCII of UTF-16 and UTF-32 can be searched as it is.
	narrow := body
	if bytes.IndexByte(body, 0) >= 0 {
		narrow = bytes.ReplaceAll(body, []byte{0}, nil)
	}
	if len(bytes.Trim(narrow, " \t\r\n\uFEFF\uFFFD")) == 0 {
		return errors.New("the file is empty")
	}
	for _, found := range placeholderLike.FindAll(narrow, -1) {
		if !takesNumber(found) {
			return fmt.Errorf("%q would not become the number: write exactly %s", found, placeholder)
		}
	}
	if takesNumber(narrow) && !takesNumber(body) {
		return errors.New("the file is UTF-16 or UTF-32, in which " + placeholder + " is not replaced: save it as UTF-8")
	}
	return wellFormed(body)
}

func isWide(body []byte) bool { return bytes.IndexByte(body[:min(len(body), 4)], 0) >= 0 }

func wellFormedJSON(body []byte) error {
	if isWide(body) {
		return errors.New("the file is UTF-16, UTF-32 or binary, and Aster takes JSON in UTF-8")
	}
	text := withNumber(bytes.TrimPrefix(body, []byte(utf8Mark)), "1")
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(anyJSON))); ok {
		return fmt.Errorf("the file is not JSON, which Aster takes: line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), syntax)
	}
	if takesNumber(body) {
		return doubtfulJSON(body)
	}
	return nil
}

// anyJSON checks syntax without building or copying a value.
type anyJSON struct{}

func (*anyJSON) UnmarshalJSON([]byte) error { return nil }

// doubtfulJSON names what JSON forbids and some servers take. That is not worth
// a number, but where none is at stake the provider may decide.
func doubtfulJSON(body []byte) error {
	switch {
	case bytes.HasPrefix(body, []byte(utf8Mark)):
		return errors.New("the file begins with a byte-order mark, which JSON does not allow: save it as UTF-8 without one")
	case !utf8.Valid(body):
		return errors.New("the file is not UTF-8, which JSON must be: it may have been saved as Windows-1252")
	}
	return nil
}

func wellFormedXML(body []byte) error {
	wide := isWide(body)
	var text io.Reader = bytes.NewReader(withNumber(bytes.TrimPrefix(body, []byte(utf8Mark)), "1"))
	if wide {
		text = unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM).NewDecoder().Reader(text)
	}
	decoder := xml.NewDecoder(text)
	decoder.CharsetReader = func(label string, r io.Reader) (io.Reader, error) {
		if _, name := charset.Lookup(label); wide {
			return r, nil
		} else if name == "utf-16le" || name == "utf-16be" {
			return nil, errors.New("the file is not saved in the encoding that it declares")
		}
		return charset.NewReaderLabel(label, r)
	}
	if err := oneElement(decoder); err != nil {
		if wide {
			err = fmt.Errorf("read as UTF-16: %w", err)
		}
		return fmt.Errorf("the file is not XML, which eConnect takes: %w", err)
	}
	return nil
}

// oneElement reads a whole document. The decoder alone takes any text, and any
// number of roots.
func oneElement(decoder *xml.Decoder) error {
	for roots := 0; ; {
		token, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF) && roots == 1:
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("it has %d root elements", roots)
		case err != nil:
			return err
		}
		switch token := token.(type) {
		case xml.StartElement:
			roots++
			if err := decoder.Skip(); err != nil {
				return err
			}
		case xml.CharData:
			if len(bytes.TrimSpace(token)) > 0 {
				return errors.New("it has text outside any element")
			}
		}
	}
}

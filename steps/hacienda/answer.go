package hacienda

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/xml"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/folio/folio/steps"
)

// answer is a MensajeHacienda. Any field may be missing.
type answer struct {
	Clave, EstadoMensaje, DetalleMensaje string
	NumeroCedulaReceptor, TotalFactura   string
}

// readAnswer returns the XML as Hacienda signed it, and as much as can be read
// of it: a verdict stands without its explanation.
func readAnswer(encoded string) (raw []byte, a answer) {
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(raw) == 0 {
		return nil, a
	}
	decoder := xml.NewDecoder(bytes.NewReader(asUTF8(raw)))
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	_ = decoder.Decode(&a)
	return raw, a
}

// asUTF8 goes by the bytes, since Hacienda has sent Latin-1 declared as UTF-8.
func asUTF8(text []byte) []byte {
	if !utf8.Valid(text) {
		text, _ = charmap.ISO8859_1.NewDecoder().Bytes(text) // every byte is a character
	}
	return text
}

// A rejection's detail is usually a table, whose rows are like `-99, "text", 0, 0`.
// Failing that, its code is the first negative number that stands alone.
var faultCodes = []*regexp.Regexp{
	regexp.MustCompile(`(?m)^[\s\[]*(-[0-9]{1,4})\s*,`),
	regexp.MustCompile(`(?:^|[\s\[\]]|columna)(-[1-9][0-9]{0,3})\s*,\s*"`),
	regexp.MustCompile(`(?:^|\W)(-[1-9][0-9]{0,3})(?:$|[^\w.,-]|[.,](?:\D|$))`),
}

func (a answer) explain(status steps.Status) (code, reason string) {
	for _, layout := range faultCodes {
		if match := layout.FindStringSubmatch(a.DetalleMensaje); match != nil && status == steps.Rejected {
			code = match[1]
			break
		}
	}
	return code, cmp.Or(strings.TrimSpace(a.DetalleMensaje), strings.TrimSpace(a.EstadoMensaje))
}

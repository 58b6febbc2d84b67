package steps

import (
	"cmp"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/shopspring/decimal"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga/driver"
)

// Document is what is sent. The first attempt freezes it: every retry sends the
// same, whatever the code computes by then. Only Body is required.
type Document struct {
	// Key defaults to that of Number, and then to the run's.
	Key keys.Key `json:"key,omitzero"`
	// Kind defaults to KindInvoice.
	Kind Kind `json:"kind,omitzero"`
	// Number is from AssignNumber. It is zero if the document has none, or if
	// the provider assigns it.
	Number Number `json:"number,omitzero"`
	// Clave is the identity that the tax authority knows it by, if it has one.
	Clave string `json:"clave,omitzero"`
	// Body is sent untouched.
	Body []byte `json:"body,omitzero"`
	// Refers names the document that this one credits, annuls or answers.
	Refers Reference `json:"refers,omitzero"`
	// Params are settings for the provider, such as a route, of up to 4 KiB.
	// They are stored, so they are no place for credentials.
	Params map[string]string `json:"params,omitzero"`
	// Total is what credit notes may add up to. In a credit note it is the
	// note's own amount.
	Total decimal.Decimal `json:"total,omitzero"`
	// FileBy is the filing deadline, in place of the series' own.
	FileBy time.Time `json:"file_by,omitzero"`
}

func (d Document) key() keys.Key { return cmp.Or(d.Key, d.Number.Key) }

func (d Document) deadline() time.Time {
	if d.FileBy.IsZero() {
		return d.Number.FileBy
	}
	return d.FileBy
}

// check refuses what could not be stored.
func (d Document) check() error {
	size := 0
	for name, value := range d.Params {
		if size += len(name) + len(value) + 8; !utf8.ValidString(name) || !utf8.ValidString(value) {
			return errors.New("its Params are not UTF-8")
		}
	}
	if size > maxParams {
		return fmt.Errorf("its Params are over %d bytes", maxParams)
	}
	return cmp.Or(
		driver.CheckText("kind", string(d.Kind), maxIdentifier),
		driver.CheckText("number", d.Number.Text, maxIdentifier),
		driver.CheckText("clave", d.Clave, maxIdentifier),
		checkAmount("total", d.Total),
		checkTime(d.FileBy),
		d.Refers.check(),
	)
}

func checkTime(t time.Time) error {
	_, err := t.MarshalText()
	return err
}

package steps

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/shopspring/decimal"
)

// MaxBody is the size of the largest body that any provider is sent, in bytes.
// Its base64 has to fit in a step's input.
const MaxBody = 32 << 20

// Limits, in bytes unless they count something else. Those on what the ledger
// keeps hold one key's record, with all its revisions, under the engine's 4 MiB.
const (
	maxAnswer     = 1 << 20
	maxReply      = 16 << 10
	maxReason     = 4 << 10
	maxParams     = 4 << 10
	maxID         = 256
	maxIdentifier = 128 // a name, a kind, a number or a clave
	maxRevisions  = 100
	maxShares     = 1000 // credit notes on one invoice
	maxDigits     = 30   // of an amount, on either side of the point
)

func checkName(what, name string) error {
	if strings.TrimSpace(name) == "" {
		return fmt.Errorf("the %s has no name", what)
	}
	return checkText(what+"'s name", name, maxIdentifier)
}

// checkText never quotes the text, which may be a clave and so personal data.
func checkText(what, text string, limit int) error {
	switch {
	case len(text) > limit:
		return fmt.Errorf("the %s has %d bytes, and the limit is %d", what, len(text), limit)
	case !utf8.ValidString(text):
		return fmt.Errorf("the %s is not UTF-8", what)
	case strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("the %s has a control character", what)
	}
	return nil
}

// checkAmount refuses such as 1e9999, which is short until it is printed
// or added to.
func checkAmount(what string, amount decimal.Decimal) error {
	if amount.IsZero() && amount.Exponent() == 0 {
		return nil
	}
	if e := int(amount.Exponent()); e < -maxDigits || amount.Coefficient().BitLen() > 8*maxDigits || e+amount.NumDigits() > maxDigits {
		return fmt.Errorf("the %s has more than %d digits before or after the point", what, maxDigits)
	}
	return nil
}

func clip(s string, size int) string {
	s = strings.ToValidUTF8(s[:min(len(s), size)], "\uFFFD")
	return strings.ToValidUTF8(s[:min(len(s), size)], "") // the replacement is longer than what it replaces
}

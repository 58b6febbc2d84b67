package xades

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/folio/folio/keys/costarica"
	"github.com/folio/folio/steps"
)

var (
	// A Costa Rican certificate's subject has a serial number such as CPJ-3-101-123456.
	holderID = regexp.MustCompile(`^[A-Z]{3,5}-(.+)$`)
	// terminalSeries is how hacienda.Terminal names a series.
	terminalSeries = regexp.MustCompile(`^([0-9A-Z]{9,12})-\d{3}-\d{5}-\d{2}$`)
)

// For returns a Signer that also signs for these taxpayers, who have authorised
// the certificate's holder to do so.
func (s *Signer) For(taxpayers ...string) (*Signer, error) {
	wider := *s
	wider.others = slices.Clone(s.others)
	for _, typed := range taxpayers {
		id, err := costarica.ParseID(typed)
		if err != nil {
			return nil, fmt.Errorf("xades: %w", err)
		}
		wider.others = append(wider.others, id)
	}
	return &wider, nil
}

// signsFor refuses a series of another taxpayer than the certificate's, where
// both name one. Hacienda would reject each document, and spend its number.
func (s *Signer) signsFor(series steps.Series) error {
	if s == nil || s.cert == nil {
		return nil // Check says what is wrong
	}
	holder, issuer := holderID.FindStringSubmatch(s.cert.Subject.SerialNumber), terminalSeries.FindStringSubmatch(series.Name)
	if holder == nil || issuer == nil || slices.Contains(s.others, issuer[1]) {
		return nil
	}
	if id, err := costarica.ParseID(holder[1]); err == nil && id != issuer[1] {
		return errors.New("xades: the certificate names another taxpayer than the series does: load that taxpayer's, or use Signer.For if its holder signs for them")
	}
	return nil
}

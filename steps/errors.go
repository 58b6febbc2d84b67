package steps

import (
	"fmt"

	"github.com/folio/folio/saga"
)

// The rejections that these steps give, to test for with errors.Is. Each also
// matches saga.ErrRejected. A provider's own refusal keeps the provider's code.
var (
	// ErrInvalid is an input that failed its check, or a document that could
	// not be rendered or is not fit to send.
	ErrInvalid error = &saga.Error{Kind: saga.KindRejected, Code: "invalid_document", Message: "the document is not valid"}
	// ErrVerdict is a document that arrived and was then rejected.
	ErrVerdict error = &saga.Error{Kind: saga.KindRejected, Code: "verdict_rejected"}
	// ErrOverCredit is a credit note for more than is left of its invoice.
	ErrOverCredit error = &saga.Error{Kind: saga.KindRejected, Code: "over_credit"}
	// ErrStatus is a document whose status rules out what was asked, such as
	// revising one that issued or crediting one that did not.
	ErrStatus error = &saga.Error{Kind: saga.KindRejected, Code: "wrong_status"}
	// ErrReference is a Reference that fits more than one document, or none that
	// could still come, or whose fields contradict each other.
	ErrReference error = &saga.Error{Kind: saga.KindRejected, Code: "bad_reference"}
)

// because returns one of this package's errors with a message.
func because(kind error, format string, args ...any) *saga.Error {
	err := *kind.(*saga.Error) //nolint:errorlint // only the variables of this package are passed
	err.Message = fmt.Sprintf(format, args...)
	return &err
}

// Package httpapi is the HTTP exchange that all of Folio's providers share, and
// serves any API that follows the IETF Idempotency-Key draft.
//
// [Provider] makes such an API a provider of documents, and [Step] makes one of
// its routes a saga step. For any other API, [Client.Do] makes one request for
// one attempt, and a [Reply] has what is needed to turn it into an outcome.
package httpapi

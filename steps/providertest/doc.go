// Package providertest simulates invoicing providers on loopback HTTP, for
// tests and demonstrations.
//
// [NewAster], [NewEConnect], [NewHacienda] and [NewDraftAPI] each start one. The
// zero configuration works and accepts any non-empty credentials. All four embed
// a [Server], which injects each [Fault], moves the provider's clock, and keeps
// the provider's side of the story: every [Request] that arrived and every
// [Document] that was issued.
//
// The simulators follow the providers' public documentation and have never been
// compared with a live service. Whatever they had to invent says so.
package providertest

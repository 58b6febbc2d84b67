// Package steps holds the steps of a fiscal document's life, and the ledger
// that they keep.
package steps

// Package steps holds the steps of a fiscal document's life, and the ledger
// that they keep.
//
// Issue numbers, renders and sends an invoice, and waits for its verdict if the
// Provider gives one. CreditNote, ReceiverMessage and Annul do the rest of a
// document's life, and AssignNumber, Submit and AwaitVerdict are Issue's parts.
// Each returns a Step: call it inside any saga or undo, or make it a saga of
// its own with Step.Saga.
//
// Every step changes the Ledger in the same commit as its run's journal, so the
// two never disagree. Bodies are the caller's bytes: nothing here builds an
// invoice or models a tax.
package steps

// Package w3 is the workload that every system runs: three durable steps that
// do nothing, a 1 KB input, 100-byte results, and a caller that waits.
//
// The first step takes the order and each other the result before it, so a
// right final result vouches for all three.
package w3

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
)

const (
	inputSize  = 1024
	resultSize = 100
)

// Steps are the steps' names, in order.
var Steps = [3]string{"first", "second", "third"}

// Order is the input.
type Order struct {
	ID   string `json:"id" river:"unique"`
	Text string `json:"text"`
}

var filler = Noise(0, 1<<16)

// Noise returns n bytes of text that barely compresses, the same for each seed.
func Noise(seed, n int) string {
	var key [32]byte
	copy(key[:], fmt.Sprint(seed))
	raw := make([]byte, n*3/4+3)
	_, _ = rand.NewChaCha8(key).Read(raw) // never fails
	return base64.RawURLEncoding.EncodeToString(raw)[:n]
}

// NewOrder returns the nth order. All IDs have the same length.
func NewOrder(n int) Order {
	at := n % (len(filler) - inputSize)
	return Order{ID: fmt.Sprintf("%010d", n), Text: filler[at : at+inputSize]}
}

// Work is the body of the steps. It counts their executions.
type Work struct{ executed atomic.Int64 }

// First is the body of the first step.
func (w *Work) First(o Order) string {
	w.executed.Add(1)
	return first(o)
}

// Next is the body of the other two.
func (w *Work) Next(previous string) string {
	w.executed.Add(1)
	return next(previous)
}

// Executed returns how many steps have executed.
func (w *Work) Executed() int { return int(w.executed.Load()) }

// Expect fails unless the steps of exactly that many sagas have executed.
func (w *Work) Expect(sagas int) error {
	if got, want := w.Executed(), sagas*len(Steps); got != want {
		return fmt.Errorf("%d steps executed, and %d should have", got, want)
	}
	return nil
}

// Check fails unless result is what the three steps make of the order.
func Check(o Order, result string) error {
	if want := next(next(first(o))); result != want {
		return fmt.Errorf("order %s: the result is %q, and should be %q", o.ID, result, want)
	}
	return nil
}

func first(o Order) string { return o.ID + o.Text[:resultSize-len(o.ID)] }

func next(previous string) string { return "+" + previous[:resultSize-1] }

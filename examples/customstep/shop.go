package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

var (
	errDeclined  = errors.New("the bank declined the card")
	errNoMailbox = errors.New("there is no such mailbox")
)

// shop stands in for a warehouse, a payment service and a mail service. As such
// services do, it carries out a request once for each idempotency key.
type shop struct {
	mu   sync.Mutex
	done []request
}

type request struct{ verb, key, detail string }

func (s *shop) once(r request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.ContainsFunc(s.done, func(d request) bool { return d.verb == r.verb && d.key == r.key }) {
		s.done = append(s.done, r)
	}
}

func (s *shop) history() []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.done)
}

func (s *shop) reserve(key, item string)   { s.once(request{"reserved", key, item}) }
func (s *shop) release(key, item string)   { s.once(request{"released", key, item}) }
func (s *shop) refund(key, payment string) { s.once(request{"refunded", key, payment}) }

func (s *shop) charge(key, card string, cents int64) (payment string, err error) {
	if card == "tok_declined" {
		return "", errDeclined
	}
	s.once(request{"charged", key, fmt.Sprintf("%d.%02d", cents/100, cents%100)})
	return "payment for " + key, nil
}

func (s *shop) mail(key, to, text string) error {
	if strings.HasSuffix(to, ".invalid") {
		return errNoMailbox
	}
	s.once(request{"mailed", key, fmt.Sprintf("%s %q", to, text)})
	return nil
}

package main

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/folio/folio/steps/providertest"
)

// asterLifetime is how long Aster keeps a key on its own clock, which here runs
// through that in keyLifetime.
const asterLifetime = 24 * time.Hour

// simulators are the providers, and the shop's payment and mail service.
type simulators struct {
	aster    *providertest.Aster
	econnect *providertest.EConnect
	hacienda *providertest.Hacienda
	shop     *providertest.DraftAPI

	seed   uint64
	counts *tally
	calm   atomic.Bool // no new faults begin
	// blackouts holds when each of Aster's unreachable keys is heard again.
	blackouts map[string]time.Time
}

func newSimulators(seed uint64, counts *tally) (s *simulators, err error) {
	s = &simulators{seed: seed, counts: counts, blackouts: map[string]time.Time{}}
	began := time.Now()
	fast := func() time.Time {
		return time.Unix(began.Unix()+int64(time.Since(began).Seconds()/keyLifetime.Seconds()*asterLifetime.Seconds()), 0)
	}
	door, verdict := refuse(atTheDoor), refuse(byVerdict)
	if s.aster, err = providertest.NewAster(providertest.AsterConfig{Now: fast, Validate: door}); err != nil {
		return nil, err
	}
	if s.econnect, err = providertest.NewEConnect(providertest.EConnectConfig{Validate: door, Verdict: verdict}); err != nil {
		return nil, err
	}
	if s.hacienda, err = providertest.NewHacienda(providertest.HaciendaConfig{Validate: door, Verdict: verdict, PendingPolls: 1}); err != nil {
		return nil, err
	}
	if s.shop, err = providertest.NewDraftAPI(providertest.DraftAPIConfig{}); err != nil {
		return nil, err
	}
	for _, server := range s.servers() {
		server.SetFaults(s.fault)
		server.SetReadFaults(s.fault)
	}
	s.aster.SetFaults(s.asterFault)
	return s, nil
}

func refuse(flaw string) func(providertest.Document) error {
	return func(d providertest.Document) error {
		if readLabel(d.Body).Flaw == flaw {
			return errors.New("the tax id is wrong")
		}
		return nil
	}
}

func (s *simulators) servers() []*providertest.Server {
	return []*providertest.Server{s.aster.Server, s.econnect.Server, s.hacienda.Server, s.shop.Server}
}

func (s *simulators) close() {
	for _, server := range s.servers() {
		server.Close()
	}
}

func (s *simulators) endpoints() endpoints {
	return endpoints{
		Aster: s.aster.URL, EConnect: s.econnect.URL, EConnectToken: s.econnect.TokenURL,
		Hacienda: s.hacienda.URL, HaciendaToken: s.hacienda.TokenURL, Shop: s.shop.URL,
	}
}

// dice depend on the seed and the request, and not on the order of arrival.
func (s *simulators) dice(r providertest.Request, purpose string) *rand.Rand {
	h := fnv.New64()
	fmt.Fprintln(h, purpose, r.Route, r.Key, r.Attempt)
	return rand.New(rand.NewPCG(s.seed, h.Sum64()))
}

func (s *simulators) fault(r providertest.Request) (f providertest.Fault) {
	if s.calm.Load() {
		return f
	}
	dice := s.dice(r, "loss")
	f.Latency = time.Duration(dice.IntN(30)) * time.Millisecond // for a kill or a freeze to land in
	switch n := dice.IntN(100); {
	case n < 4:
		f.LoseRequest = true
		s.counts.add(requestsLost)
	case n < 10:
		f.LoseReply = true
		s.counts.add(repliesLost)
	case n < 12:
		f.ReplyAfter = providertest.Reply{Status: http.StatusBadGateway, Body: "<h1>Bad Gateway</h1>"}
		s.counts.add(repliesLost)
	case n < 13:
		f.Latency = lease + lease/2 // to land after another worker has taken over
		s.counts.add(requestsDelayed)
	}
	return f
}

// asterFault leaves some first attempts unknown, and then loses every request
// with that key until Aster has forgotten it. One more would issue again.
func (s *simulators) asterFault(r providertest.Request) providertest.Fault {
	if r.At.Before(s.blackouts[r.Key]) {
		s.counts.add(requestsLost)
		return providertest.Fault{LoseRequest: true}
	}
	switch n := s.dice(r, "blackout").IntN(100); {
	case s.calm.Load() || r.Attempt > 1:
	case n < 4:
		s.blackouts[r.Key] = r.At.Add(asterLifetime + time.Hour)
		s.counts.add(keysExpired)
		return providertest.Fault{LoseRequest: n == 0, LoseReply: n > 0}
	case n < 6 && readLabel(r.Body).Number != "":
		// Aster stores no 500, so only the number prevents a second document.
		s.counts.add(repliesLost)
		return providertest.Fault{Crash: true}
	}
	return s.fault(r)
}

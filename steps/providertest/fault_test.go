package providertest_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/folio/folio/steps/providertest"
)

// eachProvider runs test on every simulator, with a write that is the same each time.
func eachProvider(t *testing.T, test func(t *testing.T, s *pt.Server, write func() answer)) {
	t.Run("aster", func(t *testing.T) {
		a := start(t, pt.NewAster, pt.AsterConfig{})
		test(t, a.Server, func() answer { return invoice(a, "pedido-1", `{}`) })
	})
	t.Run("draft", func(t *testing.T) {
		a := start(t, pt.NewDraftAPI, pt.DraftAPIConfig{})
		test(t, a.Server, func() answer { return charge(a, `"a"`, "x") })
	})
	t.Run("econnect", func(t *testing.T) {
		e := start(t, pt.NewEConnect, pt.EConnectConfig{})
		test(t, e.Server, func() answer { return upload(e, "DOC001", ubl) })
	})
	t.Run("hacienda", func(t *testing.T) {
		h := start(t, pt.NewHacienda, pt.HaciendaConfig{})
		test(t, h.Server, func() answer { return submit(h, clave, "<a/>", nil) })
	})
}

func TestFaultsSpoilOneWriteAndLeaveOneDocument(t *testing.T) {
	for name, tc := range map[string]struct {
		fault          pt.Fault
		status, issued int
	}{
		"lost request": {pt.Fault{LoseRequest: true}, 0, 0},
		"lost reply":   {pt.Fault{LoseReply: true, Latency: time.Millisecond}, 0, 1},
		"reply":        {pt.Fault{Reply: pt.Reply{Status: 503}}, 503, 0},
		"reply after":  {pt.Fault{ReplyAfter: pt.Reply{Status: 502}}, 502, 1},
		"throttle":     {pt.Fault{Throttle: time.Second}, 429, 0},
	} {
		t.Run(name, func(t *testing.T) {
			eachProvider(t, func(t *testing.T, s *pt.Server, write func() answer) {
				s.Inject(tc.fault)
				got := write()
				assert.Equal(t, tc.status, got.status)
				assert.Equal(t, tc.status == 0, got.err != nil)
				assert.Len(t, s.Documents(), tc.issued)
				require.NoError(t, write().err)
				assert.Len(t, s.Documents(), 1)

				seen := s.Requests()
				require.Len(t, seen, 2)
				assert.Equal(t, tc.status == 0, seen[0].Lost)
				assert.Equal(t, tc.fault.LoseRequest, seen[0].Status == 0)
				assert.Equal(t, s.Documents()[0].Key, seen[1].Key)
				assert.Equal(t, 2, seen[1].Attempt)
			})
		})
	}
}

func TestStallsHoldAWriteUntilReleased(t *testing.T) {
	for name, stall := range map[string]func(*pt.Gate) pt.Fault{
		"before": func(g *pt.Gate) pt.Fault { return pt.Fault{StallBefore: g} },
		"during": func(g *pt.Gate) pt.Fault { return pt.Fault{StallDuring: g} },
		"after":  func(g *pt.Gate) pt.Fault { return pt.Fault{StallAfter: g} },
	} {
		t.Run(name, func(t *testing.T) {
			eachProvider(t, func(t *testing.T, s *pt.Server, write func() answer) {
				gate := pt.NewGate()
				s.Inject(stall(gate))
				stalled := async(write)
				require.NoError(t, gate.Wait(patient(t)))
				assert.Equal(t, name == "after", len(s.Documents()) == 1)
				require.NoError(t, write().err, "a repeat overtakes it")
				assert.Empty(t, stalled)
				gate.Release()
				require.NoError(t, (<-stalled).err)
				assert.Len(t, s.Documents(), 1)
			})
		})
	}
}

func TestAStalledWriteLandsAfterItsClientGaveUp(t *testing.T) {
	a := start(t, pt.NewDraftAPI, pt.DraftAPIConfig{})
	before, after := pt.NewGate(), pt.NewGate()
	a.Inject(pt.Fault{StallBefore: before, StallAfter: after})
	ctx, giveUp := context.WithCancel(t.Context())
	stalled := async(func() answer { return send(ctx, "POST", a.URL, "x", "Idempotency-Key", `"a"`) })
	require.NoError(t, a.WaitRequests(patient(t), 1))
	giveUp()
	require.ErrorIs(t, (<-stalled).err, context.Canceled)
	require.ErrorContains(t, a.WaitRequests(ctx, 2), "1 of 2")
	require.ErrorIs(t, after.Wait(ctx), context.Canceled)
	before.Release()
	require.NoError(t, after.Wait(patient(t)))
	assert.Len(t, a.Documents(), 1)
}

func TestCloseDropsStalledWrites(t *testing.T) {
	eachProvider(t, func(t *testing.T, s *pt.Server, write func() answer) {
		gate := pt.NewGate()
		s.Inject(pt.Fault{StallDuring: gate}, pt.Fault{Latency: time.Hour})
		stalled := async(write)
		require.NoError(t, gate.Wait(patient(t)))
		slow := async(write)
		require.NoError(t, s.WaitRequests(patient(t), 2))
		s.Close()
		assert.Error(t, (<-stalled).err)
		assert.Error(t, (<-slow).err)
		assert.Empty(t, s.Documents())
	})
}

func TestTheQueueGoesBeforeTheFunction(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{})
	a.SetFaults(func(r pt.Request) pt.Fault {
		return pt.Fault{Reply: pt.Reply{Status: 503, Header: http.Header{"Via": {"proxy"}}, Body: r.Key}}
	})
	a.Inject(pt.Fault{Throttle: 1500 * time.Millisecond})
	throttled := invoice(a, "pedido-1", `{}`)
	assertError(t, throttled, 429, "rate_limited")
	assert.Equal(t, "2", throttled.header.Get("Retry-After"))
	scripted := invoice(a, "pedido-1", `{}`)
	assert.Equal(t, []string{"pedido-1", "proxy"}, []string{scripted.body, scripted.header.Get("Via")})
	a.SetFaults(nil)
	assert.Equal(t, 201, invoice(a, "pedido-1", `{}`).status)
}

func TestReadFaultsSpareWrites(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{})
	a.SetReadFaults(func(pt.Request) pt.Fault { return pt.Fault{Reply: pt.Reply{Status: 503}} })
	assert.Equal(t, 201, invoice(a, "pedido-1", `{}`).status)
	assert.Equal(t, 503, get(a.URL+pt.AsterLookupRoute+"?number=1", "k").status)
	assert.Len(t, a.Reads(), 1)
}

func TestRandomLossRepeatsWithItsSeed(t *testing.T) {
	var requests, replies, otherSeed, otherAttempt int
	count := func(n *int, yes bool) {
		if yes {
			*n++
		}
	}
	for i := range 2000 {
		r := pt.Request{Key: fmt.Sprint("pedido-", i), Attempt: 1}
		fault := pt.RandomLoss(1, 0.1, 0.3)(r)
		require.Equal(t, fault, pt.RandomLoss(1, 0.1, 0.3)(r))
		count(&requests, fault.LoseRequest)
		count(&replies, fault.LoseReply)
		count(&otherSeed, fault.LoseReply != pt.RandomLoss(2, 0.1, 0.3)(r).LoseReply)
		r.Attempt++
		count(&otherAttempt, fault.LoseReply != pt.RandomLoss(1, 0.1, 0.3)(r).LoseReply)
	}
	assert.InDelta(t, 200, requests, 60)
	assert.InDelta(t, 600, replies, 90)
	assert.Positive(t, otherSeed)
	assert.Positive(t, otherAttempt)
}

func TestAWrongRouteIsLoggedAndAnsweredByTheRouter(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{})
	got := asterPost(a, "k", "/wrong?x=1", "pedido-1", `{}`)
	assert.Equal(t, "404 page not found\n", got.body)
	seen := a.Requests()[0]
	assert.Equal(t, []any{"/wrong", "x=1", 404, "Bearer k"}, []any{seen.Route, seen.Query, seen.Status, seen.Header.Get("Authorization")})
}

func TestListensOnlyOnTheGivenLoopbackAddress(t *testing.T) {
	a := start(t, pt.NewAster, pt.AsterConfig{Addr: "localhost:0"})
	_, err := pt.NewAster(pt.AsterConfig{Addr: strings.TrimPrefix(a.URL, "http://")})
	require.Error(t, err, "the address is taken")
	for _, addr := range []string{":0", "127.0.0.1"} {
		_, err = pt.NewAster(pt.AsterConfig{Addr: addr})
		require.ErrorContains(t, err, "not a loopback address")
	}
}

package providertest

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// Server is what all simulators share: the listener, the clock, the faults and
// the records. Its methods are safe for concurrent use.
type Server struct {
	// URL is the base URL of the provider's API, such as http://127.0.0.1:41234.
	URL string

	dialect dialect
	mux     *http.ServeMux
	http    *http.Server
	client  *http.Client
	clock   func() time.Time
	skew    atomic.Int64

	// work serialises the provider's decisions and guards each simulator's own
	// state. The records have separate locks, so that hooks may read them.
	work sync.Mutex

	faults        faultPlan
	writes, reads requestLog
	issued        documentLog
	access        access

	life    sync.Mutex
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// dialect is what the shared pipeline must know about one provider.
type dialect struct {
	// key extracts the wire key of a write.
	key func(r *http.Request, body []byte) string
	// fail words an error as the provider does.
	fail func(status int, code, message string) Reply
	// A body over maxBody bytes is answered with the status tooLarge.
	maxBody, tooLarge int
}

// defaultMaxBody stands in where a provider publishes no limit.
const defaultMaxBody = 32 << 20

func newServer(now func() time.Time, d dialect) *Server {
	if now == nil {
		now = time.Now
	}
	d.maxBody = cmp.Or(d.maxBody, defaultMaxBody)
	d.tooLarge = cmp.Or(d.tooLarge, http.StatusRequestEntityTooLarge)
	s := &Server{dialect: d, clock: now, mux: http.NewServeMux(), client: newCallbackClient()}
	s.ctx, s.stop = context.WithCancel(context.Background())
	// A wrong route gets a router's answer, which is not in the provider's format.
	s.route("/", func(*call) Reply {
		return Reply{Status: http.StatusNotFound, Body: "404 page not found\n"}
	})
	return s
}

func (s *Server) listen(addr string) error {
	addr = cmp.Or(addr, "127.0.0.1:0")
	if host, _, err := net.SplitHostPort(addr); err != nil || !isLoopback(host) {
		return fmt.Errorf("providertest: %q is not a loopback address with a port, such as 127.0.0.1:8080", addr)
	}
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("providertest: %w", err)
	}
	s.URL = "http://" + l.Addr().String()
	s.http = &http.Server{Handler: s.mux, ReadHeaderTimeout: time.Minute}
	s.running.Go(func() { _ = s.http.Serve(l) })
	return nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// Close drops every connection, stalled ones included, and waits for the
// simulator's goroutines. The records stay readable.
func (s *Server) Close() {
	s.life.Lock()
	s.stop()
	s.life.Unlock()
	_ = s.http.Close()
	s.running.Wait()
	s.client.CloseIdleConnections()
}

// enter registers work that Close must wait for, unless Close has begun.
func (s *Server) enter() bool {
	s.life.Lock()
	defer s.life.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.running.Add(1)
	return true
}

// sleep waits in real time, and reports false if the server closed first.
func (s *Server) sleep(d time.Duration) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-s.ctx.Done():
		return false
	}
}

// Now is the time on the provider's clock.
func (s *Server) Now() time.Time { return s.clock().Add(time.Duration(s.skew.Load())) }

// Advance moves the provider's clock forward, which expires idempotency keys,
// tokens and rate-limit windows.
func (s *Server) Advance(d time.Duration) { s.skew.Add(int64(d)) }

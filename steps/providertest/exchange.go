package providertest

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"
)

// Reply is an HTTP answer.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// with returns a copy of r with one more header; r may be a stored answer.
func (r Reply) with(name, value string) Reply {
	header := http.Header{}
	maps.Copy(header, r.Header)
	header.Set(name, value)
	r.Header = header
	return r
}

type object = map[string]any

func jsonReply(status int, value any) Reply {
	return Reply{Status: status, Body: string(encode(value))}.with("Content-Type", "application/json")
}

// encode cannot fail: the simulators pass only maps, slices, strings and numbers.
func encode(value any) []byte {
	b, _ := json.Marshal(value)
	return b
}

// call is one request on its way through a simulator.
type call struct {
	Request
	raw   *http.Request
	fault Fault
	held  bool
}

// handler decides a call, with Server.work held.
type handler func(*call) Reply

// route serves a part of the provider's API, where all but GET and HEAD write.
func (s *Server) route(pattern string, h handler) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		s.serve(w, r, r.Method != http.MethodGet && r.Method != http.MethodHead, h)
	})
}

// tokenRoute serves a token endpoint, which counts as a read although it is a
// POST: a fault scripted for the next write is meant for a document.
func (s *Server) tokenRoute(path string, h handler) {
	s.mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, false, h) })
}

// serve takes a request through its fault. It never looks at the request's
// context: like a real provider, it carries on after the client has gone.
func (s *Server) serve(w http.ResponseWriter, r *http.Request, write bool, h handler) {
	dropUnless(s.enter())
	defer s.running.Done()

	limit := int64(s.dialect.maxBody)
	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	dropUnless(err == nil)
	if int64(len(body)) > limit {
		// Without draining, the client would see a reset instead of the answer.
		_, _ = io.CopyN(io.Discard, r.Body, 4*limit)
		body = nil
		h = func(*call) Reply {
			return s.dialect.fail(s.dialect.tooLarge, "request_too_large", "the request is over "+strconv.FormatInt(limit, 10)+" bytes")
		}
	}

	c := &call{raw: r, Request: Request{
		Method: r.Method, Route: r.URL.Path, Query: r.URL.RawQuery, Header: r.Header, Body: body, At: s.Now(),
	}}
	log := &s.reads
	if write {
		log, c.Key = &s.writes, s.dialect.key(r, body)
	}
	entry := s.admit(log, c, write)

	dropUnless(s.sleep(c.fault.Latency) && c.fault.StallBefore.pass(s.ctx))
	if c.fault.LoseRequest {
		log.finish(entry, 0, true)
		dropUnless(false)
	}
	reply := s.answer(c, h)
	log.finish(entry, reply.Status, c.fault.LoseReply)
	dropUnless(c.fault.StallAfter.pass(s.ctx) && !c.fault.LoseReply)

	maps.Copy(w.Header(), reply.Header)
	w.WriteHeader(reply.Status)
	_, _ = io.WriteString(w, reply.Body)
}

// dropUnless closes the connection without an answer.
func dropUnless(ok bool) {
	if !ok {
		panic(http.ErrAbortHandler)
	}
}

func (s *Server) answer(c *call, h handler) Reply {
	s.work.Lock()
	defer s.work.Unlock()
	// A call that never reaches a commit still owes its gate a visit.
	defer s.hold(c)

	switch f := c.fault; {
	case f.Throttle > 0:
		return s.throttled(f.Throttle)
	case f.Reply.Status != 0:
		return f.Reply
	}
	reply := h(c)
	switch f := c.fault; {
	case f.ReplyAfter.Status != 0:
		return f.ReplyAfter
	case f.Crash:
		return s.crashed()
	}
	return reply
}

// hold is the StallDuring point. Other calls go ahead meanwhile, so a handler
// checks for duplicates only after it.
func (s *Server) hold(c *call) {
	if c.held || c.fault.StallDuring == nil {
		return
	}
	c.held = true
	s.work.Unlock()
	defer s.work.Lock()
	dropUnless(c.fault.StallDuring.pass(s.ctx))
}

func (s *Server) throttled(wait time.Duration) Reply {
	seconds := (wait + time.Second - 1) / time.Second
	return s.dialect.fail(http.StatusTooManyRequests, "rate_limited", "too many requests").
		with("Retry-After", strconv.Itoa(int(seconds)))
}

func (s *Server) crashed() Reply {
	return s.dialect.fail(http.StatusInternalServerError, "internal_error", "internal error")
}

// judge runs an optional hook of the user's.
func judge(hook func(Document) error, d Document) error {
	if hook == nil {
		return nil
	}
	return hook(d)
}

package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
)

// proxy stands between the workers and a database server, to cut their connections.
type proxy struct {
	// location is the database's URL by way of the proxy.
	location string
	counts   *tally
	links    sync.Map // of *link
}

type link struct {
	net.Conn // to the worker
	doomed   atomic.Bool
}

// Write drops a doomed link when the server next answers, so the worker does
// not learn of a statement that was carried out: sometimes its commit.
func (l *link) Write(p []byte) (int, error) {
	if l.doomed.Load() {
		return 0, errDoomed
	}
	return l.Conn.Write(p)
}

var errDoomed = errors.New("the link was cut")

// newProxy serves until ctx ends.
func newProxy(ctx context.Context, location string, counts *tally) (*proxy, error) {
	u, err := url.Parse(location)
	if err != nil || u.Hostname() == "" {
		return nil, errors.New("the database's URL must name one TCP host, for its connections to be cut")
	}
	port := "3306"
	if strings.HasPrefix(u.Scheme, "postgres") {
		port = "5432"
	}
	server := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	u.Host = listener.Addr().String()
	p := &proxy{location: u.String(), counts: counts}
	go p.serve(listener, server)
	return p, nil
}

func (p *proxy) serve(listener net.Listener, server string) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go p.relay(&link{Conn: conn}, server)
	}
}

func (p *proxy) relay(l *link, server string) {
	defer l.Close()
	upstream, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	defer upstream.Close()
	p.links.Store(l, nil)
	defer p.links.Delete(l)
	go func() {
		_, _ = io.Copy(upstream, l)
		_ = upstream.Close()
	}()
	if _, err := io.Copy(l, upstream); errors.Is(err, errDoomed) {
		p.counts.add(answersCut)
	}
}

// cut closes a quarter of the connections, and dooms another quarter.
func (p *proxy) cut(context.Context) {
	for key := range p.links.Range {
		switch l := key.(*link); rand.N(4) {
		case 0:
			if l.Close() == nil {
				p.counts.add(connectionsCut)
			}
		case 1:
			l.doomed.Store(true)
		}
	}
}

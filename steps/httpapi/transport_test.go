package httpapi

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The default transport cannot be reached from outside, and loopback TCP cannot
// run on a fake clock, so this gives a copy of it a pipe.
func TestASilentHTTP2ConnectionIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport, dials := sharedTransport.Clone(), 0
		transport.Proxy, transport.Protocols = nil, new(http.Protocols)
		transport.Protocols.SetUnencryptedHTTP2(true)
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, far) }()
			dials++
			return near, nil
		}
		defer transport.CloseIdleConnections()
		client, err := New(Config{BaseURL: "http://127.0.0.1", Transport: transport})
		require.NoError(t, err)
		for range 3 {
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			_, err := client.Do(ctx, Request{Route: "/"})
			cancel()
			assert.Error(t, err)
		}
		assert.Equal(t, 3, dials)
	})
}

package connect_test

import (
	"context"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/folio/folio/stores/bunstore"
	"github.com/folio/folio/stores/mysql"
	"github.com/folio/folio/stores/postgres"
	"github.com/folio/folio/stores/storetest/testdb"
)

// rudeServer hangs up on everyone.
func rudeServer(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestErrorsNameTheCauseButNotThePassword(t *testing.T) {
	host := rudeServer(t)
	for scheme, open := range map[string]func(context.Context, string, ...bunstore.Option) (*bunstore.Store, error){
		"postgres": postgres.Open, "mysql": mysql.Open,
	} {
		for location, cause := range map[string]string{
			"SCHEME://user:hunter2@HOST/name":                                   host,
			"SCHEME://user:hunter2@HOST/name?timeout=soon&connect_timeout=soon": "timeout",
			"SCHEME://user@HOST/name?password=hunter2&connect_timeout=soon":     scheme + ": the ",
			"SCHEME://user:hunter2%zz@HOST/name":                                "percent-encode",
			"SCHEME://user:hunter2 hunter2@HOST/name":                           "percent-encode",
			"SCHEME://user:hunter2/hunter2@HOST/name":                           "percent-encode",
			"SCHEME://user:hunter2@HOST/hunter2@HOST/name":                      "percent-encode",
			"SCHEME://user:hunter2@HOST?hunter2@HOST/name":                      "percent-encode",
			"SCHEME://user:hunter2@HOST#hunter2@HOST/name":                      "percent-encode",
			"user:hunter2@tcp(HOST)/name":                                       "does not begin with " + scheme + "://",
			"":                                                                  "does not begin with",
		} {
			_, err := open(t.Context(), strings.NewReplacer("SCHEME", scheme, "HOST", host).Replace(location))
			require.ErrorContains(t, err, cause, location)
			require.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestARefusedLoginNamesTheUser(t *testing.T) {
	for _, kind := range []testdb.Kind{testdb.Postgres, testdb.MySQL} {
		t.Run(string(kind), func(t *testing.T) {
			u, err := url.Parse(testdb.URL(t, kind))
			require.NoError(t, err)
			u.User = url.UserPassword("folio_nobody", "hunter2@/?#%")
			_, err = testdb.Open(t.Context(), u.String())
			require.ErrorContains(t, err, "folio_nobody")
			require.NotContains(t, err.Error(), "hunter2")
		})
	}
}

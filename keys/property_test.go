package keys_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/folio/folio/keys"
)

func TestMain(m *testing.M) {
	// A default, which -rapid.seed on the command line overrides.
	if err := flag.Set("rapid.seed", "1042"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var headerSafe = regexp.MustCompile(`^[!-~]([ -~]{0,253}[!-~])?$`)

// requireSound checks what must hold for every valid key.
func requireSound(t require.TestingT, key keys.Key) {
	require.NoError(t, key.Err())
	require.LessOrEqual(t, len(key.String()), 1200)
	parsed, err := keys.Parse(key.String())
	require.NoError(t, err)
	require.Equal(t, key, parsed)
	require.Equal(t, key, key.Base().Revision(key.Version()))
	require.Equal(t, 1, key.Base().Version())
	require.Regexp(t, headerSafe, key.Header(""))
	require.Regexp(t, headerSafe, key.Header(" ñ:\n"))
}

// Random text almost never collides, so these tests cut one string made of the
// keys' own punctuation at every place, and compare all the readings.
var tricky = rapid.Custom(func(t *rapid.T) string {
	pieces := []string{
		"1", "2", "-", "~", "v", "~v2", "/", "~2F", "~7E", "~2D", "2F", "venta", "-venta-", "~sha256-",
		"%", "%25", "%3A", "%t=", ":", " ", "ñ", strings.Repeat("ñ", 30),
	}
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 7).Draw(t, "pieces"), "")
})

func cuts(s string, separators ...string) (pairs [][2]string) {
	for i := range s {
		for _, separator := range separators {
			if rest, ok := strings.CutPrefix(s[i:], separator); ok {
				pairs = append(pairs, [2]string{s[:i], rest})
			}
		}
	}
	return pairs
}

// injection fails when one value comes from two different origins.
type injection map[string]string

func (seen injection) add(t *rapid.T, value string, origin ...any) {
	name := fmt.Sprintf("%#v", origin)
	if earlier, ok := seen[value]; ok && earlier != name {
		t.Fatalf("%q comes from both %s and %s", value, earlier, name)
	}
	seen[value] = name
}

func TestDifferentOperationsNeverShareAKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seen := injection{}
		add := func(key keys.Key, origin ...any) {
			if key.Err() == nil {
				requireSound(t, key)
				seen.add(t, key.String(), origin...)
			}
		}
		text := tricky.Draw(t, "text")
		for _, s := range []string{text, text + "~v2", text + "-1", keys.Custom(text).String()} {
			add(keys.Order(s), "order", s)
			add(keys.Order(s).Revision(2), "revision", s)
			add(keys.Annul(s), "annul", s)
			for _, n := range []int{1, 2, 11} {
				add(keys.Return(s, n), "return", s, n)
			}
			for _, p := range cuts(s, "", "/") {
				add(keys.Order(p[0]).Child(p[1]), "child", p)
				add(keys.Order(p[0]).Revision(2).Child(p[1]), "child of revision", p)
				add(keys.Order(p[0]).Child(p[1]).Revision(2), "revision of child", p)
			}
		}
		for _, p := range cuts(text+"-venta-"+tricky.Draw(t, "ticket"), "-venta-") {
			add(keys.Sale(p[0], p[1]), "sale", p)
		}
	})
}

func TestDifferentKeysOrTenantsNeverShareAWireForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		headers, uuids := injection{}, injection{}
		add := func(tenant string, key keys.Key) {
			if key.Err() != nil {
				return
			}
			require.Regexp(t, headerSafe, key.Header(tenant))
			headers.add(t, key.Header(tenant), tenant, key)
			for _, scope := range [][3]string{{tenant, "", ""}, {"", tenant, ""}, {"", "", tenant}} {
				uuids.add(t, key.UUID(scope[0], scope[1], scope[2]), scope, key)
			}
		}
		for _, p := range cuts(tricky.Draw(t, "text"), "", ":") {
			key := keys.Custom(p[1])
			add(p[0], key)
			add("", keys.Custom(key.Header(p[0])))
		}
	})
}

func FuzzKey(f *testing.F) {
	f.Add("pedido-1042", "linea-3", 2)
	f.Add("a~v2/b~7E", "-venta-", 1)
	f.Add(" año\x00", "\xff", -1)
	f.Fuzz(func(t *testing.T, a, b string, n int) {
		parsed, err := keys.Parse(a)
		if err == nil {
			require.Equal(t, a, parsed.String())
		}
		for _, key := range []keys.Key{
			parsed, parsed.Revision(n), parsed.Child(b), keys.Custom(a), keys.Order(a).Revision(n).Child(b),
			keys.Sale(a, b), keys.Return(a, n), keys.Annul(a).Revision(n),
		} {
			if key.Err() != nil {
				require.ErrorIs(t, key.Err(), keys.ErrInvalid)
				require.Empty(t, key.String())
				continue
			}
			requireSound(t, key)
			require.NotEqual(t, key, keys.Custom(key.Revision(2).String()).Base())
		}
	})
}

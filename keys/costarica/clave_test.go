package costarica_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys/costarica"
)

const annexClave = "50601011600310112345600100001010000000001199999999"

// The first eleven are published claves of companies and public bodies. The last
// three are made up: the annex's layout, letters in the id, and a person's id.
var vectors = []struct {
	clave, date, issuer string
	branch, terminal    int
	kind                costarica.DocumentType
	counter             int64
	security            string
}{
	{"50602102600310115777600500001010000051684120639723", "2026-10-02", "3101157776", 5, 1, 1, 51684, "20639723"},
	{"50626112500310200722315100046010000285222100000000", "2025-11-26", "3102007223", 151, 46, 1, 285222, "00000000"},
	{"50613062600310200722323800012040000407466100000000", "2026-06-13", "3102007223", 238, 12, 4, 407466, "00000000"},
	{"50615062600310200722302600003010000005663100000000", "2026-06-15", "3102007223", 26, 3, 1, 5663, "00000000"},
	{"50606072600310200722302600042010000001542100000000", "2026-07-06", "3102007223", 26, 42, 1, 1542, "00000000"},
	{"50622062600310119718700100001010000790561100000000", "2026-06-22", "3101197187", 1, 1, 1, 790561, "00000000"},
	{"50606072600310296585600100001010000000004118350711", "2026-07-06", "3102965856", 1, 1, 1, 4, "18350711"},
	{"50603082600310200722302600042010000001609100000000", "2026-08-03", "3102007223", 26, 42, 1, 1609, "00000000"},
	{"50606032600310100718610500004010000034880144304440", "2026-03-06", "3101007186", 105, 4, 1, 34880, "44304440"},
	{"50628022000400004213900991000010000000327100000000", "2020-02-28", "4000042139", 9, 91000, 1, 327, "00000000"},
	{"50606041800310272796200128940010000000026106036459", "2018-04-06", "3102727962", 1, 28940, 1, 26, "06036459"},
	{annexClave, "2016-01-01", "3101123456", 1, 1, 1, 1, "99999999"},
	{"506011126003101A0000100100001010000000001112345678", "2026-11-01", "3101A00001", 1, 1, 1, 1, "12345678"},
	{"50617102600010123045600100001010000000001112345678", "2026-10-17", "101230456", 1, 1, 1, 1, "12345678"},
}

func TestKnownClavesParseAndRebuild(t *testing.T) {
	for _, v := range vectors {
		clave, err := costarica.ParseClave(v.clave)
		require.NoError(t, err, v.clave)
		assert.Equal(t, v.clave, clave.String())
		assert.Equal(t, v.date+"T00:00:00-06:00", clave.Date().Format(time.RFC3339))
		assert.Equal(t, v.issuer, clave.Issuer())
		assert.Equal(t, v.branch, clave.Consecutivo().Branch())
		assert.Equal(t, v.terminal, clave.Consecutivo().Terminal())
		assert.Equal(t, v.kind, clave.Consecutivo().Type())
		assert.Equal(t, v.counter, clave.Consecutivo().Counter())
		assert.Equal(t, costarica.Normal, clave.Situacion())
		assert.Equal(t, v.security, clave.SecurityCode())

		consecutivo, err := costarica.NewConsecutivo(v.branch, v.terminal, v.kind, v.counter)
		require.NoError(t, err)
		built, err := costarica.NewClave(costarica.ClaveParts{
			IssuedAt: clave.Date(), Issuer: v.issuer, Consecutivo: consecutivo, SecurityCode: v.security,
		})
		require.NoError(t, err)
		assert.Equal(t, clave, built)
	}
}

func TestMalformedClavesAreRefusedWithoutBeingQuoted(t *testing.T) {
	with := func(at int, text string) string { return annexClave[:at] + text + annexClave[at+len(text):] }
	for text, cause := range map[string]string{
		// The annex's own callback example.
		"50601011600310112345600100010100000000011999999999": "situación is 9",

		"":                         "has 0 characters",
		annexClave[:49]:            "has 49 characters",
		annexClave + "0":           "has 51 characters",
		strings.Repeat("5", 1<<20): "too long",
		"5.06010116E+49":           `character '.'`,
		with(0, "507"):             "country code is 507",
		with(3, "290225"):          "date 290225",
		with(3, "011316"):          "date 011316",
		with(9, "000000000000"):    "all zeros",
		with(12, "ñ"):              `character 'ñ'`,
		with(22, "A"):              "letter outside",
		with(49, "A"):              "letter outside",
		with(29, "11"):             "document type is 11",
		with(29, "05"):             "Mensaje Receptor",
		with(31, "0000000000"):     "counter is 0",
		with(41, "0"):              "situación is 0",
	} {
		clave, err := costarica.ParseClave(text)
		require.ErrorIs(t, err, costarica.ErrInvalid)
		assert.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "3101123456")
		assert.True(t, clave.IsZero())
	}
}

func validParts(t *testing.T) costarica.ClaveParts {
	consecutivo, err := costarica.NewConsecutivo(1, 1, costarica.Invoice, 1)
	require.NoError(t, err)
	return costarica.ClaveParts{
		IssuedAt: time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC), Issuer: "3101123456",
		Consecutivo: consecutivo, SecurityCode: "00000001",
	}
}

func TestClaveTakesCostaRicasDateWhateverTheHostsZone(t *testing.T) {
	for instant, want := range map[string]string{
		"2026-12-31T19:30:00-06:00": "2026-12-31",
		"2027-01-01T01:30:00Z":      "2026-12-31",
		"2027-01-01T10:30:00+09:00": "2026-12-31",
		"2027-01-01T05:59:59Z":      "2026-12-31",
		"2027-01-01T06:00:00Z":      "2027-01-01",
		"2026-07-01T05:59:59Z":      "2026-06-30", // no daylight saving
		"2028-02-29T12:00:00Z":      "2028-02-29",
		"2099-12-31T12:00:00Z":      "2099-12-31",
	} {
		parts := validParts(t)
		require.NoError(t, parts.IssuedAt.UnmarshalText([]byte(instant)))
		clave, err := costarica.NewClave(parts)
		require.NoError(t, err)
		assert.Equal(t, want, clave.Date().Format(time.DateOnly), instant)
	}
}

func TestStoredPartsRebuildTheSameClave(t *testing.T) {
	parts := validParts(t)
	parts.IssuedAt = time.Date(2026, 12, 31, 19, 30, 0, 0, costarica.Zone)
	parts.Situacion, parts.SecurityCode = costarica.Offline, costarica.NewSecurityCode()
	first, err := costarica.NewClave(parts)
	require.NoError(t, err)

	stored, err := json.Marshal(parts)
	require.NoError(t, err)
	var loaded costarica.ClaveParts
	require.NoError(t, json.Unmarshal(stored, &loaded))
	loaded.IssuedAt = loaded.IssuedAt.UTC()

	retried, err := costarica.NewClave(loaded)
	require.NoError(t, err)
	assert.Equal(t, first, retried)
	assert.Equal(t, "506311226003101123456001000010100000000013"+parts.SecurityCode, retried.String())
}

func TestBadClavePartsAreRefused(t *testing.T) {
	message, err := costarica.NewConsecutivo(1, 1, costarica.ReceiverReject, 1)
	require.NoError(t, err)
	for cause, spoil := range map[string]func(*costarica.ClaveParts){
		"time of issue is not set": func(p *costarica.ClaveParts) { p.IssuedAt = time.Time{} },
		"year of issue is 1969":    func(p *costarica.ClaveParts) { p.IssuedAt = time.Unix(0, 0) },
		"issuer":                   func(p *costarica.ClaveParts) { p.Issuer = "" },
		"consecutivo is not set":   func(p *costarica.ClaveParts) { p.Consecutivo = costarica.Consecutivo{} },
		"Mensaje Receptor":         func(p *costarica.ClaveParts) { p.Consecutivo = message },
		"situación is 4":           func(p *costarica.ClaveParts) { p.Situacion = 4 },
		"security code":            func(p *costarica.ClaveParts) { p.SecurityCode = "" },
		"must be 8 digits":         func(p *costarica.ClaveParts) { p.SecurityCode = "123A5678" },
	} {
		parts := validParts(t)
		spoil(&parts)
		_, err := costarica.NewClave(parts)
		assert.ErrorIs(t, err, costarica.ErrInvalid)
		assert.ErrorContains(t, err, cause)
	}
}

func TestIDsAreReadAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"1-0123-0456":                    "101230456",
		"01 0123 0456":                   "101230456",
		"\uFEFF3\u2013101\u00A0123456\n": "3101123456",
		"3-101-a00001":                   "3101A00001",
		"15580012345":                    "15580012345",
		"155800123456":                   "155800123456",
	} {
		id, err := costarica.ParseID(typed)
		require.NoError(t, err)
		assert.Equal(t, want, id)

		parts := validParts(t)
		parts.Issuer = typed
		clave, err := costarica.NewClave(parts)
		require.NoError(t, err)
		assert.Len(t, clave.String(), 50)
		assert.Equal(t, want, clave.Issuer())
	}
	for _, typed := range []string{"", "1-123-456", "000000000", "1558001234567", "3.101.123456", "３101123456"} {
		_, err := costarica.ParseID(typed)
		assert.ErrorIs(t, err, costarica.ErrInvalid, typed)
	}
}

func TestSecurityCodesUseEveryDigitInEveryPlace(t *testing.T) {
	seen := map[[2]int]bool{}
	for range 2000 { // a fair source misses one of the 80 with a chance under 10^-89
		code := costarica.NewSecurityCode()
		require.Regexp(t, `^\d{8}$`, code)
		for place, digit := range code {
			seen[[2]int{place, int(digit)}] = true
		}
	}
	assert.Len(t, seen, 80)
}

func TestIdentifiersPassThroughJSONExactly(t *testing.T) {
	type record struct {
		Clave, NoClave   costarica.Clave
		Number, NoNumber costarica.Consecutivo
	}
	const text = `{"Clave":"506011126003101a0000100100001010000000001112345678","NoClave":"","Number":"00100001010000000001","NoNumber":""}`
	var r record
	require.NoError(t, json.Unmarshal([]byte(text), &r))
	data, err := json.Marshal(r)
	require.NoError(t, err)
	assert.Equal(t, text, string(data))

	assert.Zero(t, r.NoClave.Date())
	assert.Zero(t, r.NoClave.Issuer())
	assert.Zero(t, r.NoClave.Consecutivo().Counter())

	assert.ErrorIs(t, json.Unmarshal([]byte(`{"Clave":"506"}`), &r), costarica.ErrInvalid)
	assert.Error(t, json.Unmarshal([]byte(`{"Clave":`+annexClave+`}`), &r), "a JSON number may have lost digits")
}

func FuzzParseClave(f *testing.F) {
	for _, v := range vectors {
		f.Add(v.clave)
	}
	f.Fuzz(func(t *testing.T, text string) {
		clave, err := costarica.ParseClave(text)
		if err != nil {
			require.ErrorIs(t, err, costarica.ErrInvalid)
			return
		}
		require.Regexp(t, `^506\d{6}[0-9A-Za-z]{12}\d{20}[123]\d{8}$`, clave.String())
		require.Equal(t, clave.String()[3:9], clave.Date().Format("020106"))
		again, err := costarica.ParseClave(clave.String())
		require.NoError(t, err)
		require.Equal(t, clave, again)
		consecutivo, err := costarica.ParseConsecutivo(clave.Consecutivo().String())
		require.NoError(t, err)
		require.Equal(t, clave.Consecutivo(), consecutivo)
	})
}

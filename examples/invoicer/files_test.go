package main_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func utf16(t *testing.T, text string) string {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	return wide
}

func TestADirectoryGivesItsDocumentsAlone(t *testing.T) {
	t.Parallel()
	w := withAster(t)
	w.db = filepath.Join(w.dir, "state.db")
	for _, name := range []string{
		"pedido 2.JSON", "pedido-año.2027.01.json", "pedido-1", "pedido-3~v2.json",
		".hidden.json", "pedido-1.json~", "pedido-1.json.part", "~$pedido.json", "Thumbs.db", "old/pedido-9.json",
	} {
		w.write(name, invoice(name))
	}
	for _, replayed := range []bool{false, true} {
		w.send(w.dir).exits(0).prints(
			line{"pedido 2", "sent", 1, replayed, ""}, line{"pedido-1", "sent", 2, replayed, ""},
			line{"pedido-3~v2", "sent", 3, replayed, ""}, line{"pedido-año.2027.01", "sent", 4, replayed, ""})
	}
	w.send(filepath.Join(w.dir, ".hidden.json")).exits(0).prints(line{".hidden", "sent", 5, false, ""})
	w.send(t.TempDir()).exits(0).prints()
}

// refuses checks that each file is refused for its cause, and takes no number.
func (w *world) refuses(good string, causes map[string]string) {
	var paths []string
	var want []line
	for path, cause := range causes {
		paths = append(paths, path)
		want = append(want, line{strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), "rejected", 0, false, cause})
	}
	w.send(append(paths, w.write("good.txt", good))...).exits(1).prints(append(want, line{"good", "sent", 1, false, ""})...)
	assert.Len(w, w.Requests(), 1)
}

func TestAFileThatCannotBeSentTakesNoNumberAndLeavesItsKeyFree(t *testing.T) {
	t.Parallel()
	w := withAster(t)
	huge := w.write("huge.json", "")
	require.NoError(t, os.Truncate(huge, 1<<30))
	causes := map[string]string{
		huge:                                "too large",
		w.write("empty.json", ""):           "is empty",
		w.write("blank.json", "\uFEFF\r\n"): "is empty",
		w.write(" .json", invoice("Soda")):  "name is no key",
		w.write("wide.json", utf16(t, invoice("Soda"))):               "UTF-16",
		w.write("wide-plain.json", utf16(t, "{}")):                    "UTF-16",
		w.write("marked.json", "\uFEFF"+invoice("Soda")):              "byte-order mark",
		w.write("latin.json", invoice("Mu\xf1oz")):                    "not UTF-8",
		w.write("spaced.json", `{"n": "{{ Number }}"}`):               "write exactly {{number}}",
		w.write("cut.json", "{\n\"consecutive_number\": {{number}},"): "not JSON, which Aster takes: line 2",
		w.write("ubl.xml", "<Invoice>{{number}}</Invoice>"):           "not JSON",
	}
	if runtime.GOOS != "windows" {
		causes[filepath.Join(w.dir, "missing.json")] = "no such file"
		causes[os.DevNull] = "not a regular file"
		causes[w.write("two\nlines.json", invoice("Soda"))] = "control character"
		if os.Getuid() != 0 {
			private := w.write("private.json", invoice("Soda"))
			require.NoError(t, os.Chmod(private, 0))
			causes[private] = "permission denied"
		}
	}
	w.refuses(invoice("Soda"), causes)
	w.send(w.write("empty.json", invoice("Bazar"))).exits(0).prints(line{"empty", "sent", 2, false, ""})
	w.send(w.write("empty.json", "")).exits(1).prints(line{"empty", "conflict", 0, false, "already has a document"})
}

func TestEConnectIsSentOnlyXMLWithinItsLimit(t *testing.T) {
	t.Parallel()
	w := withEConnect(t)
	const good = "<Invoice><ID>{{number}}</ID></Invoice>"
	w.refuses(good, map[string]string{
		w.write("huge.xml", good+strings.Repeat(" ", 24_000_000)):                 "too large",
		w.write("wide.xml", utf16(t, good)):                                       "UTF-16",
		w.write("cut.xml", good[:20]):                                             "not XML",
		w.write("two.xml", good+good):                                             "2 root elements",
		w.write("aster.json", invoice("Soda")):                                    "not XML",
		w.write("latin.xml", "<Invoice>Mu\xf1oz</Invoice>"):                       "UTF-8",
		w.write("mislabelled.xml", `<?xml version="1.0" encoding="UTF-16"?><a/>`): "encoding that it declares",
	})
}

func TestAProvidersRefusalNamesAByteOrderMark(t *testing.T) {
	t.Parallel()
	w := withAster(t)
	w.send(w.write("marked.json", "\uFEFF{}")).exits(1).prints(line{"marked", "rejected", 0, false, "byte-order mark"})
}

func TestOfTwoFilesWithOneKeyTheFirstIsSent(t *testing.T) {
	t.Parallel()
	w := withAster(t)
	lines := w.send(w.write("a/pedido-1.json", invoice("Soda")), w.write("b/pedido-1.json", invoice("Bazar")), w.write("c/pedido-1.JSON", invoice("Soda"))).exits(1).lines()
	require.Len(t, lines, 3)
	assert.Equal(t, []string{"sent", "conflict", "sent"}, []string{lines[0].State, lines[1].State, lines[2].State})
	assert.Equal(t, []string{numbered(invoice("Soda"), 1)}, w.bodies())
}

func TestACopyUnderNearlyTheSameNameIsNotInvoicedAgain(t *testing.T) {
	t.Parallel()
	w := withAster(t)
	w.send(w.write("a/pedido-a\u00f1o.json", invoice("Soda")), w.write("b/pedido-an\u0303o.json", invoice("Soda"))).exits(1).
		prints(line{"pedido-a\u00f1o", "sent", 1, false, ""}, line{"pedido-an\u0303o", "conflict", 0, false, "same bytes"})
	for _, key := range []string{"PEDIDO-AÑO", "pedido-año (1)", "pedido-año - Copy", "pedido-año ", "pedido-año.json"} {
		w.send(w.write("c/"+key+".json", invoice("Soda"))).exits(1).prints(line{key, "conflict", 0, false, "same bytes"})
	}
	w.send(w.write("d/Pedido-año.json", invoice("Bazar")), w.write("d/pedido-2.json", invoice("Soda"))).exits(0).
		prints(line{"Pedido-año", "sent", 2, false, ""}, line{"pedido-2", "sent", 3, false, ""})
}

package main_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/steps/providertest"
)

const (
	apiKey       = "aster-key-7f3a9c1e"
	clientSecret = "econnect-secret-52bd08aa"
	patience     = 2 * time.Minute
)

var program string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "invoicer-test")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	program = filepath.Join(dir, "invoicer.exe") // Windows needs the extension, and the rest ignore it
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", program, ".").CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, output)
	}
	m.Run()
}

// world is a database, a directory of files and a provider to send them to.
type world struct {
	*testing.T
	*providertest.Server
	db, dir string
	target  []string
	env     []string
}

func newWorld(t *testing.T, server *providertest.Server, target ...string) *world {
	t.Cleanup(server.Close)
	return &world{
		T: t, Server: server, db: filepath.Join(t.TempDir(), "folio.db"), dir: t.TempDir(), target: target,
		env: []string{"ASTER_API_KEY=" + apiKey, "ECONNECT_CLIENT_ID=shop", "ECONNECT_CLIENT_SECRET=" + clientSecret},
	}
}

// withAster refuses any document that holds the word "wrong".
func withAster(t *testing.T) *world {
	sim, err := providertest.NewAster(providertest.AsterConfig{Validate: func(d providertest.Document) error {
		if bytes.Contains(d.Body, []byte("wrong")) {
			return fmt.Errorf("the tax id is not registered")
		}
		return nil
	}})
	require.NoError(t, err)
	return newWorld(t, sim.Server, "--provider", "aster", "--url", sim.URL)
}

func withEConnect(t *testing.T) *world {
	sim, err := providertest.NewEConnect(providertest.EConnectConfig{})
	require.NoError(t, err)
	return newWorld(t, sim.Server, "--provider", "econnect", "--url", sim.URL, "--token-url", sim.TokenURL, "--party", "0106:12345678")
}

// sharing gives w the database and the directory of another world.
func (w *world) sharing(other *world) *world {
	w.db, w.dir = other.db, other.dir
	return w
}

func (w *world) write(name, content string) string {
	path := filepath.Join(w.dir, name)
	require.NoError(w, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func invoice(customer string) string {
	return `{"consecutive_number": {{number}}, "customer": "` + customer + `"}` + "\n"
}

func (w *world) writeInvoices(n int) {
	for i := range n {
		w.write(fmt.Sprintf("pedido-%04d.json", i+1), invoice(strconv.Itoa(i+1)))
	}
}

func (w *world) bodies() (all []string) {
	for _, d := range w.Documents() {
		all = append(all, string(d.Body))
	}
	return all
}

func (w *world) limited() context.Context {
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	w.Cleanup(cancel)
	return ctx
}

// stall holds the reply to the next write, which the provider has carried out.
func (w *world) stall() *providertest.Gate {
	gate := providertest.NewGate()
	w.Inject(providertest.Fault{StallAfter: gate})
	return gate
}

type process struct {
	*testing.T
	*exec.Cmd
	stdout, stderr output
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (w *world) start(args ...string) *process {
	p := &process{T: w.T, Cmd: exec.CommandContext(w.limited(), program, args...)}
	p.Env = append([]string{"TMPDIR=" + os.TempDir(), "SYSTEMROOT=" + os.Getenv("SYSTEMROOT")}, w.env...)
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	require.NoError(w, p.Start())
	return p
}

func (w *world) startSend(args ...string) *process {
	return w.start(append(append([]string{"send", "--db", w.db}, w.target...), args...)...)
}

func (w *world) run(args ...string) *process  { return w.start(args...).wait() }
func (w *world) send(args ...string) *process { return w.startSend(args...).wait() }

// killInMidSend leaves a run whose document the provider holds, and whose reply nobody saw.
func (w *world) killInMidSend(args ...string) {
	gate := w.stall()
	p := w.startSend(append(args, "--lease", "1s")...)
	require.NoError(w, gate.Wait(w.limited()))
	p.kill()
	gate.Release()
}

func (p *process) wait() *process {
	_ = p.Wait() // tests look at the exit code
	return p
}

func (p *process) kill() {
	require.NoError(p, p.Process.Kill())
	p.wait()
}

func (p *process) exits(code int) *process {
	p.Helper()
	require.Equal(p, code, p.ProcessState.ExitCode(), "%s\n%s", &p.stdout, &p.stderr)
	return p
}

// line is what send prints for a file, with 0 for no number.
type line struct {
	Key      string
	State    string
	Number   int
	Replayed bool
	Error    string
}

type auditLine struct {
	Series string
	Number int
	Key    string
	Status string
}

func decode[T any](p *process, fields ...string) (all []T) {
	p.Helper()
	for text := range strings.Lines(p.stdout.String()) {
		var value T
		var members map[string]json.RawMessage
		require.NoError(p, cmp.Or(json.Unmarshal([]byte(text), &members), json.Unmarshal([]byte(text), &value)), text)
		require.Len(p, members, len(fields), text)
		for _, field := range fields {
			require.Contains(p, members, field)
		}
		all = append(all, value)
	}
	return all
}

func (p *process) lines() []line {
	return decode[line](p, "key", "state", "number", "replayed", "error")
}

func (p *process) auditLines() []auditLine {
	return decode[auditLine](p, "series", "number", "key", "status")
}

// prints compares the lines, where a wanted Error is a part of the real one.
func (p *process) prints(want ...line) *process {
	p.Helper()
	got := p.lines()
	for i := range min(len(got), len(want)) {
		if want[i].Error != "" && strings.Contains(got[i].Error, want[i].Error) {
			got[i].Error = want[i].Error
		}
	}
	assert.Equal(p, want, got, "%s", &p.stderr)
	return p
}

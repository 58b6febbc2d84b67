package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/telemetry"
)

// The demonstration's orders. The first half go to Aster, and the rest to eConnect.
const (
	firstOrder = 1037
	orderCount = 12
	followed   = "pedido-1042" // the one whose worker is killed
)

// stage is what the demonstration runs on.
type stage struct {
	*simulators
	dir   string
	spans *collector
	otlp  string
}

func (s *stage) db() string { return filepath.Join(s.dir, "folio.db") }

func demo(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "invoicer")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	sims, err := startSimulators("", "")
	if err != nil {
		return err
	}
	defer sims.close()
	spans := &collector{key: followed}
	otlp := httptest.NewServer(spans)
	defer otlp.Close()

	s := &stage{simulators: sims, dir: dir, spans: spans, otlp: otlp.URL}
	for _, scene := range []func(context.Context) error{s.writeOrders, s.sendAndKill, s.recoverRuns, s.repeat, s.creditAndAnnul, s.showSpans, s.showTally} {
		if err := scene(ctx); err != nil {
			return shortfall{err}
		}
	}
	return nil
}

func (s *stage) writeOrders(context.Context) (err error) {
	for i := range orderCount {
		name, body := "aster/pedido-%d.json", `{"consecutive_number": {{number}}, "order": %d, "total": "120.00"}`
		if i >= orderCount/2 {
			name, body = "econnect/pedido-%d.xml", `<Invoice><ID>{{number}}</ID><Order>%d</Order><Total>120.00</Total></Invoice>`
		}
		path := filepath.Join(s.dir, fmt.Sprintf(name, firstOrder+i))
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, fmt.Appendf(nil, body, firstOrder+i), 0o600))
	}
	return err
}

// lossy loses the first request of one document in three, and the first reply
// of another. The followed order loses a request, and then stalls at the gate
// after Aster has issued it.
func lossy(gate *providertest.Gate) func(providertest.Request) providertest.Fault {
	documents := 0
	return func(r providertest.Request) providertest.Fault {
		switch {
		case r.Key == followed && r.Attempt == 2:
			return providertest.Fault{StallAfter: gate}
		case r.Attempt > 1:
			return providertest.Fault{}
		case r.Key == followed:
			return providertest.Fault{LoseRequest: true}
		}
		documents++
		return providertest.Fault{LoseReply: documents%3 == 1, LoseRequest: documents%3 == 2}
	}
}

func (s *stage) sendAndKill(ctx context.Context) error {
	fmt.Printf("1. Two worker processes invoice %d orders, through Aster and eConnect, over a network that loses requests and replies.\n", orderCount)
	gate := providertest.NewGate()
	defer gate.Release()
	s.aster.SetFaults(lossy(gate))
	s.econnect.SetFaults(lossy(nil))
	doomed, other := s.worker(ctx, "worker-1", "aster", "aster"), s.worker(ctx, "worker-2", "econnect", "econnect")
	defer other.kill()
	defer doomed.kill()

	if err := gate.Wait(doomed.alive); err != nil {
		_, cause := doomed.lines()
		return errors.Join(errors.New("worker-1 ended before its order reached Aster"), cause)
	}
	// Spans are exported in batches, and those in its memory would die with it.
	for !slices.ContainsFunc(s.spans.received(), isFirstSubmit) && doomed.alive.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
	doomed.kill()
	fmt.Printf("2. Aster has issued %s and not yet answered. worker-1 is killed.\n", followed)
	_, err := other.lines()
	return err
}

func isFirstSubmit(s span) bool { return s.Name == telemetry.SpanAttempt+" submit" }

func (s *stage) recoverRuns(ctx context.Context) error {
	return s.sendFollowed(ctx, "3. worker-3 takes over when the lease ends:", "worker-3", "aster")
}

func (s *stage) repeat(ctx context.Context) error {
	before := len(s.aster.Requests())
	if err := s.sendFollowed(ctx, "4. worker-4 is given the same order again:  ", "worker-4", filepath.Join("aster", followed+".json")); err != nil {
		return err
	}
	if len(s.aster.Requests()) != before {
		return errors.New("a repeated order caused a request")
	}
	return nil
}

func (s *stage) sendFollowed(ctx context.Context, caption, worker, path string) error {
	lines, err := s.worker(ctx, worker, "aster", path).lines()
	for _, l := range lines {
		if strings.Contains(l, followed) {
			fmt.Println(caption, l)
		}
	}
	return err
}

func (s *stage) showSpans(context.Context) error {
	fmt.Printf("\nThe spans of %s, as the workers exported them:\n\n", followed)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	return errors.Join(printTree(table, s.spans.received()), table.Flush())
}

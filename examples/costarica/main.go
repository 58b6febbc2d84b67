// Command costarica takes signed v4.4 documents through their life at a simulated
// Hacienda: an invoice whose reply is lost, one that is rejected and replaced, an
// annulment by credit note, and a Mensaje Receptor. It reaches no live service.
//
// Usage:
//
//	costarica [-out DIR]
//
// With -out it writes each signed document as a .xml file, and the throwaway
// certificate as cert.pem.
package main

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps/hacienda"
	"github.com/folio/folio/steps/hacienda/xades"
	"github.com/folio/folio/steps/providertest"
	"github.com/folio/folio/stores/sqlite"
)

func main() {
	dir := flag.String("out", "", "write the signed documents and cert.pem to this `directory`")
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, *dir)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "costarica:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, dir string) error {
	const pin = "1234"
	p12, err := throwawayP12(pin)
	if err != nil {
		return err
	}
	signer, err := xades.LoadP12(p12, pin)
	if err != nil {
		return err
	}

	sim, err := providertest.NewHacienda(providertest.HaciendaConfig{PendingPolls: 2, Verdict: func(d providertest.Document) error {
		if bytes.Contains(d.Body, []byte("<Numero>"+mistyped.BuyerID+"</Numero>")) {
			return errors.New("la cédula del receptor no está registrada")
		}
		return nil
	}})
	if err != nil {
		return err
	}
	defer sim.Close()
	provider, err := hacienda.New(hacienda.Config{
		BaseURL: sim.URL, TokenURL: sim.TokenURL,
		ClientID: "api-stag", Username: "shop", Password: "test-password",
		PerMinute: 6000, // the simulator has no limits, and its verdicts are quick
	})
	if err != nil {
		return err
	}
	provider.PollAfter = 20 * time.Millisecond
	s, err := newShop(provider, signer, first, mistyped, corrected)
	if err != nil {
		return err
	}

	scratch, err := os.MkdirTemp("", "folio-costarica-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	store, err := sqlite.Open(ctx, filepath.Join(scratch, "folio.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	engine, err := saga.New(saga.Config{Store: store}, s.issue, s.annul, s.accept)
	if err != nil {
		return err
	}
	go engine.Work(ctx)

	if err := errors.Join(story(ctx, out, engine, s, sim), engine.Stop(ctx)); err != nil || dir == "" {
		return err
	}
	return save(dir, signer, sim.Documents())
}

// save writes what the simulator received, named by kind and consecutivo.
func save(dir string, signer *xades.Signer, documents []providertest.Document) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signer.Certificate().Raw})
	err := os.WriteFile(filepath.Join(dir, "cert.pem"), cert, 0o644)
	for _, d := range documents {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%s.xml", d.Kind, d.Number)), d.Body, 0o644))
	}
	return err
}

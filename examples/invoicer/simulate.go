package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/folio/folio/steps/providertest"
)

// exampleParty is whom the simulated eConnect documents come from.
const exampleParty = "0106:12345678"

type simulators struct {
	aster    *providertest.Aster
	econnect *providertest.EConnect
}

func startSimulators(asterAddr, econnectAddr string) (*simulators, error) {
	aster, err := providertest.NewAster(providertest.AsterConfig{Addr: asterAddr})
	if err != nil {
		return nil, err
	}
	econnect, err := providertest.NewEConnect(providertest.EConnectConfig{Addr: econnectAddr})
	if err != nil {
		aster.Close()
		return nil, err
	}
	return &simulators{aster, econnect}, nil
}

func (s *simulators) close() {
	s.aster.Close()
	s.econnect.Close()
}

func (s *simulators) byName() map[string]*providertest.Server {
	return map[string]*providertest.Server{"aster": s.aster.Server, "econnect": s.econnect.Server}
}

func simulate(ctx context.Context, args []string) error {
	f := newFlags("simulate", "[--aster ADDR] [--econnect ADDR] [--loss SHARE]")
	asterAddr := f.String("aster", "127.0.0.1:0", "the loopback `address` of Aster's simulator; port 0 is any free one")
	econnectAddr := f.String("econnect", "127.0.0.1:0", "the loopback `address` of eConnect's simulator")
	loss := f.Float64("loss", 0, "the `share` of requests to lose, and of replies, from 0 to 1")
	if err := f.parseAlone(args); err != nil {
		return err
	}
	if valid := *loss >= 0 && *loss <= 1; !valid {
		return errors.New("--loss must be from 0 to 1")
	}
	sims, err := startSimulators(*asterAddr, *econnectAddr)
	if err != nil {
		return err
	}
	defer sims.close()
	for _, server := range sims.byName() {
		server.SetFaults(providertest.RandomLoss(1, *loss, *loss))
	}
	fmt.Printf("ASTER_API_KEY=test invoicer send --db try.db --provider aster --url %s FILE...\n"+
		"ECONNECT_CLIENT_ID=test ECONNECT_CLIENT_SECRET=test invoicer send --db try.db --provider econnect --url %s --token-url %s --party %s FILE...\n",
		sims.aster.URL, sims.econnect.URL, sims.econnect.TokenURL, exampleParty)
	log.Print("The simulators take any credentials, and forget everything when stopped with Ctrl-C.")

	<-ctx.Done()
	for _, name := range providerNames {
		server := sims.byName()[name]
		log.Printf("%s: %d requests, %d documents, %d duplicates", name, len(server.Requests()), len(server.Documents()), len(server.Duplicates()))
	}
	return nil
}

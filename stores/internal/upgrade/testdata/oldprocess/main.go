// Oldprocess is built from the first release's source. It opens a store, and for
// each line of its input tries every way to commit and prints which worked.
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/uptrace/bun"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/stores/storetest/testdb"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func main() {
	ctx := context.Background()
	store := must(testdb.Open(ctx, os.Args[1]))
	var sent atomic.Int64
	send := saga.Define("send", keys.Order, saga.Step[string, string]{
		Name: "send",
		Do: func(context.Context, *saga.Call, string) (string, error) {
			sent.Add(1)
			return "sent", nil
		},
	}.Call)
	engine := must(saga.New(saga.Config{Store: store, Logger: slog.New(slog.DiscardHandler)}, send))

	commit := func(w saga.Write) error {
		applied, err := store.Commit(ctx, []saga.Write{w})
		if err != nil {
			return err
		}
		return applied[0].Err
	}
	entry, past := [][]byte{[]byte("entry")}, time.Unix(1, 0)
	create := func(status *saga.Status) (saga.RunID, error) {
		id := saga.RunID([]byte(rand.Text()[:16]))
		run := &saga.NewRun{Ref: saga.Ref{Saga: "raw", Key: id.String()}, Fingerprint: make([]byte, 32)}
		return id, commit(saga.Write{Run: &saga.RunWrite{ID: id, Create: run, Entries: entry, Status: status}})
	}

	// prepare stores what one round of attempts needs.
	prepare := func() map[string]func() error {
		name := rand.Text()
		appended, renewed, finished := must(create(nil)), must(create(nil)), must(create(nil))
		due, parked := must(create(&saga.Status{State: saga.Waiting, Due: past})), must(create(&saga.Status{State: saga.Parked}))
		must(create(&saga.Status{State: saga.Completed, Changed: past}))
		must(0, commit(saga.Write{Records: []saga.Record{{Key: name}}, Numbers: []saga.Number{{Sequence: name, Key: "1"}}}))
		write := func(w saga.Write) func() error { return func() error { return commit(w) } }
		return map[string]func() error{
			"create":         func() error { _, err := create(nil); return err },
			"append":         write(saga.Write{Run: &saga.RunWrite{ID: appended, Length: 1, Entries: entry}}),
			"renew":          write(saga.Write{Run: &saga.RunWrite{ID: renewed, Lease: time.Hour}}),
			"finish":         write(saga.Write{Run: &saga.RunWrite{ID: finished, Length: 1, Entries: entry, Status: &saga.Status{State: saga.Parked}}}),
			"wake":           write(saga.Write{Wake: []saga.RunID{parked}}),
			"add a record":   write(saga.Write{Records: []saga.Record{{Key: name + " new"}}}),
			"set a record":   write(saga.Write{Records: []saga.Record{{Key: name, Version: 1}}}),
			"a first number": write(saga.Write{Numbers: []saga.Number{{Sequence: name + " new", Key: "1"}}}),
			"a next number":  write(saga.Write{Numbers: []saga.Number{{Sequence: name, Key: "2"}}}),
			"seed":           write(saga.Write{Seeds: []saga.Seed{{Sequence: name + " seeded", To: 9}}}),
			"claim": func() error {
				_, err := store.Claim(ctx, saga.Claim{ID: due, Lease: time.Hour})
				return err
			},
			"claim any": func() error {
				_, err := store.Claim(ctx, saga.Claim{Sagas: []string{"raw"}, Limit: 1, Lease: time.Hour})
				return err
			},
			"prune": func() error { _, err := store.Prune(ctx, past.Add(time.Second), 1); return err },
			"start in a transaction": func() error {
				return store.DB().RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
					_, err := send.Start(ctx, engine, name+"-tx", saga.In(store.Tx(tx)))
					return err
				})
			},
			"send": func() error {
				before := sent.Load()
				_, err := send.Run(ctx, engine, name)
				if sent.Load() > before {
					return nil
				}
				return fmt.Errorf("not sent: %w", err)
			},
		}
	}

	first := prepare()
	report(first)
	second := prepare()
	fmt.Println("ready")
	if bufio.NewScanner(os.Stdin).Scan() {
		report(second)
	}
}

// report prints the error of each attempt, or "" if it worked.
func report(attempts map[string]func() error) {
	outcomes := map[string]string{}
	for name, attempt := range attempts {
		outcomes[name] = ""
		if err := attempt(); err != nil {
			outcomes[name] = err.Error()
		}
	}
	fmt.Printf("%s\n", must(json.Marshal(outcomes)))
}

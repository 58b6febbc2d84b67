package main

import (
	"context"
	"fmt"
	"log"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/folio/folio/examples/internal/tracing"
	"github.com/folio/folio/stores"
)

const maxConcurrency = 1024

// settings are the flags of send.
type settings struct {
	target
	db          string
	lease, wait time.Duration
	concurrency int
	revise      bool
}

func send(ctx context.Context, args []string) error {
	var s settings
	f := newFlags("send", "--db DB --provider aster|econnect --url BASE [--token-url URL --party ID [--multipart]]\n"+
		"         [--lease 15s] [--wait 1m] [--concurrency 32] [--revise] FILE|DIR...")
	f.StringVar(&s.db, "db", "", "the `database`: "+stores.Usage)
	s.define(f)
	f.DurationVar(&s.lease, "lease", 15*time.Second, "how long the runs of a killed process stay its own")
	f.DurationVar(&s.wait, "wait", time.Minute, "how long to work before reporting the rest as pending; 0 only reports")
	f.IntVar(&s.concurrency, "concurrency", 32, "how many requests may be under way")
	f.BoolVar(&s.revise, "revise", false, "send a corrected file as the next revision of its rejected key")
	paths, err := f.parse(args, "db", "provider", "url")
	switch {
	case err != nil:
		return err
	case len(paths) == 0:
		return f.misuse("name at least one file or directory")
	case s.lease <= 0 || s.wait < 0:
		return f.misuse("--lease must be above zero, and --wait not below")
	case s.concurrency < 1 || s.concurrency > maxConcurrency:
		return f.misuse("--concurrency must be from 1 to %d", maxConcurrency)
	}
	provider, err := s.connect(f)
	if err != nil {
		return err
	}

	// The default queue would drop spans from a burst of a few hundred files.
	flush, err := tracing.Start(ctx, "invoicer", sdktrace.WithMaxQueueSize(1<<15))
	if err != nil {
		return err
	}
	defer func() {
		if err := within(10*time.Second, flush); err != nil {
			log.Print("some spans were not exported: ", err)
		}
	}()
	return s.sendFiles(ctx, provider, listFiles(paths, s.db))
}

func (s settings) sendFiles(ctx context.Context, provider provider, files []file) error {
	work, stop := context.WithTimeoutCause(ctx, s.wait, fmt.Errorf("--wait %s ran out", s.wait))
	defer stop()
	// The report reads the database after the work has ended. With no work, it
	// takes the time that it needs.
	if s.wait > 0 {
		ctx = work
	}
	ctx, cancel := outlive(ctx, reportGrace)
	defer cancel()

	store, err := stores.Open(ctx, s.db)
	if err != nil {
		return err
	}
	defer store.Close()
	sender, err := newSender(s, provider, store)
	if err != nil {
		return err
	}
	// A request that is cut short stays unknown, and the next send repeats it.
	defer func() { _ = within(2*time.Second, sender.engine.Stop) }()

	tally, err := report(sender.sendAll(ctx, work, files), len(files))
	if err != nil {
		return shortfall{fmt.Errorf("writing the report: %w", err)}
	}
	sender.finishLeftovers(work)
	if tally[sent]+tally[accepted] < len(files) {
		return shortfall{fmt.Errorf("not every file was sent: %s", tally)}
	}
	log.Print(tally)
	return nil
}

// reportGrace is how long the database may be read once the work has ended.
const reportGrace = 5 * time.Second

// outlive returns a context that ends some time after ctx does.
func outlive(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return later, cancel
}

// within runs a clean-up, which must get its time even after a signal.
func within(limit time.Duration, cleanUp func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return cleanUp(ctx)
}

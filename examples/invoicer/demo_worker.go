package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// worker is a real invoicer send, in a process of its own.
type worker struct {
	name string
	// alive ends when the process has.
	alive          context.Context
	interrupt      context.CancelFunc
	err            error
	stdout, stderr strings.Builder
}

func (s *stage) worker(ctx context.Context, name, provider, path string) *worker {
	args := []string{"send", "--db", s.db(), "--lease", "1s", "--provider", provider, "--url", s.byName()[provider].URL, filepath.Join(s.dir, path)}
	if provider == "econnect" {
		args = append(args, "--token-url", s.econnect.TokenURL, "--party", exampleParty)
	}
	// The user's own collector and credentials have no part in this.
	environment := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "OTEL_") })
	environment = append(environment, "ASTER_API_KEY=demo", "ECONNECT_CLIENT_ID=demo", "ECONNECT_CLIENT_SECRET=demo",
		"OTEL_EXPORTER_OTLP_ENDPOINT="+s.otlp, "OTEL_SERVICE_NAME="+name, "OTEL_BSP_SCHEDULE_DELAY=20")

	alive, ended := context.WithCancel(context.Background())
	w := &worker{name: name, alive: alive}
	ctx, w.interrupt = context.WithCancel(ctx)
	go func() {
		defer ended()
		var self string
		if self, w.err = os.Executable(); w.err == nil {
			command := exec.CommandContext(ctx, self, args...)
			command.Env, command.Stdout, command.Stderr = environment, &w.stdout, &w.stderr
			w.err = command.Run()
		}
	}()
	return w
}

// kill gives the process no chance to clean up.
func (w *worker) kill() {
	w.interrupt()
	<-w.alive.Done()
}

// lines waits for the process, and returns what it printed.
func (w *worker) lines() ([]string, error) {
	<-w.alive.Done()
	w.interrupt()
	if w.err != nil {
		return nil, fmt.Errorf("%s: %w\n%s%s", w.name, w.err, &w.stdout, &w.stderr)
	}
	return strings.Split(strings.TrimSpace(w.stdout.String()), "\n"), nil
}

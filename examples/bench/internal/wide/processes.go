package wide

import (
	"context"
	"fmt"
	"time"

	"github.com/folio/folio/examples/bench/internal/load"
	"github.com/folio/folio/examples/bench/internal/w3"
)

// processes has three processes, of 64 callers each, run n sagas on one
// database: first a third each, and then all of them the same keys at once.
func processes(ctx context.Context, t *trial, n int) (string, error) {
	if err := t.needW3(ctx); err != nil {
		return "", err
	}
	share := n / 3
	apart, err := within(t, func(t *trial) (time.Duration, error) { return race(ctx, t, share, share) })
	if err != nil {
		return "", err
	}
	together, err := race(ctx, t, share, 0)
	return fmt.Sprintf("own keys %s; a third as many, each run by all three: %s", t.ofW3(3*share, apart), t.ofW3(share, together)), err
}

// race times three workers whose first orders are stride apart.
func race(ctx context.Context, t *trial, count, stride int) (time.Duration, error) {
	database, err := t.database(ctx)
	if err != nil {
		return 0, err
	}
	var workers [3]*child
	for i := range workers {
		if workers[i], err = t.spawn(ctx, job{Role: "worker", Database: database, First: i * stride, Count: count}); err != nil {
			return 0, err
		}
	}
	began := time.Now()
	for _, w := range workers {
		if err := w.send(0); err != nil {
			return 0, err
		}
	}
	executed := 0
	for _, w := range workers {
		steps, err := w.receive()
		if err != nil {
			return 0, err
		}
		executed += steps
	}
	return time.Since(began), expect("steps executed", executed, (count+2*stride)*len(w3.Steps))
}

// worker runs its orders when told to, and answers with the steps it executed.
func worker(ctx context.Context, t *trial, j job, parent line) error {
	rig, err := t.startW3(ctx, setup{on: j.Database})
	if err != nil {
		return err
	}
	if err := parent.ready(); err != nil {
		return err
	}
	_, err = load.Times(ctx, callers, j.Count, func(ctx context.Context, i int) error { return rig.run(ctx, j.First+i) })
	if err != nil {
		return err
	}
	return parent.send(rig.work.Executed())
}

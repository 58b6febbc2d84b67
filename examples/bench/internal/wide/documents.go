package wide

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/folio/folio/examples/bench/internal/load"
	"github.com/folio/folio/examples/bench/internal/w3"
	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/steps"
)

// upload carries a finished document, so that it passes through both the run's
// input and the step's.
type upload struct {
	ID   string
	Body []byte
}

// documents sends documents of size bytes that each take three attempts, then
// replays them. The documents barely compress, so the disk's figure is fair.
func documents(ctx context.Context, t *trial, size int) (string, error) {
	const attempts = 3
	count := min(max(2, 4_000_000/size), 20)
	e := &endpoint{failures: attempts - 1}
	provider, err := t.serve(e)
	if err != nil {
		return "", err
	}
	provider.Retry = saga.Retry{Initial: time.Millisecond, Max: time.Millisecond}
	issue := steps.Issue(func(u upload) keys.Key { return keys.Order(u.ID) }, steps.Template[upload]{
		Provider: provider, Series: steps.Series{Name: seriesName},
		Render: func(_ *saga.Run, u upload, d *steps.Document) error {
			d.Body = u.Body
			return nil
		},
	}).Saga("issue-invoice")

	database, err := t.database(ctx)
	if err != nil {
		return "", err
	}
	var m meter
	folio, err := t.start(ctx, setup{on: database, meter: &m}, issue)
	if err != nil {
		return "", err
	}
	empty, err := database.Size(ctx)
	if err != nil {
		return "", err
	}
	uploads, ids := make([]upload, count), make([]string, count)
	for i := range uploads {
		uploads[i] = upload{ID: w3.NewOrder(i).ID, Body: []byte(w3.Noise(i, size))}
		ids[i] = idOf(uploads[i].Body)
	}
	send := func(ctx context.Context, i int) error {
		receipt, err := issue.Run(ctx, folio.Engine, uploads[i])
		return cmp.Or(err, expect("checksum at the provider", receipt.ID, ids[i]))
	}
	sent, err := load.Times(ctx, 1, count, send)
	if err != nil {
		return "", err
	}
	written, readToSend := m.written.Load(), m.read.Swap(0)
	replayed, err := load.Times(ctx, 1, count, send)
	if err != nil {
		return "", err
	}
	full, err := database.Size(ctx)
	each := func(bytes int64) string {
		return fmt.Sprintf("%d B (%.2fx)", bytes/int64(count), float64(bytes)/float64(count*size))
	}
	return fmt.Sprintf("%d attempts in %.0f ms wrote %s and read %s; on disk %s; a replay reads %d B in %.1f ms",
			attempts, load.Millis(sent.P50), each(written), each(readToSend), each(full-empty), m.read.Load()/int64(count), load.Millis(replayed.P50)),
		cmp.Or(err, expect("posts", int(e.posts.Load()), attempts*count))
}

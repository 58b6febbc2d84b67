package commit

import (
	"context"
	"runtime"
	"sync"
)

// batcher groups concurrent calls, without a timer: whatever arrives while one
// batch is being served forms the next.
type batcher[T any] struct {
	// serve handles one batch and leaves each item's answer in the item. Its
	// context is the caller's when the batch is that caller's alone.
	serve func(ctx context.Context, items []T)
	// max is the size of the largest batch.
	max int

	mu      sync.Mutex
	queue   []*group[T]
	busy    bool
	crowded bool // the last batch had several items
}

type group[T any] struct {
	items []T
	done  chan struct{}
}

// do returns when item has been served, or with the context's error, after
// which the item may still be served and must not be read.
func (b *batcher[T]) do(ctx context.Context, item T) error {
	b.mu.Lock()
	if !b.busy && !b.crowded {
		// A lone caller serves itself, and pays for no goroutine switch.
		b.busy = true
		b.mu.Unlock()
		defer func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			if len(b.queue) == 0 {
				b.busy = false
			} else {
				go b.drain()
			}
		}()
		b.serve(ctx, []T{item})
		return nil
	}
	if n := len(b.queue); n == 0 || len(b.queue[n-1].items) >= b.max {
		b.queue = append(b.queue, &group[T]{done: make(chan struct{})})
	}
	g := b.queue[len(b.queue)-1]
	g.items = append(g.items, item)
	if !b.busy {
		b.busy = true
		go b.drain()
	}
	b.crowded = b.crowded || len(g.items) > 1
	b.mu.Unlock()

	select {
	case <-g.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// next takes the oldest waiting group, or gives up the lane.
func (b *batcher[T]) next() *group[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 0 {
		b.busy = false
		return nil
	}
	g := b.queue[0]
	b.queue[0] = nil
	b.queue, b.crowded = b.queue[1:], len(g.items) > 1
	return g
}

func (b *batcher[T]) drain() {
	var g *group[T]
	defer func() {
		if g != nil { // serve ended the goroutine
			close(g.done)
			go b.drain()
		}
	}()
	for {
		// Callers come in bursts. Those that are ready to run join this batch.
		runtime.Gosched()
		if g = b.next(); g == nil {
			return
		}
		b.serve(context.Background(), g.items)
		close(g.done)
	}
}

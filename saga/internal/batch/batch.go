// Package batch groups concurrent calls, without a timer: whatever arrives
// while one batch is being served forms the next.
package batch

import (
	"context"
	"runtime"
	"sync"
)

// Batcher serves items in groups. Set its fields before the first Do.
type Batcher[T any] struct {
	// Serve handles one batch and leaves each item's answer in the item. Its
	// context is the caller's when the batch is that caller's alone.
	Serve func(ctx context.Context, items []T)
	// Max is the size of the largest batch.
	Max int
	// Lanes is how many batches may be served at once.
	Lanes int

	mu      sync.Mutex
	queue   []*group[T]
	busy    int
	crowded bool // the last batch had several items
}

type group[T any] struct {
	items []T
	done  chan struct{}
}

// Do returns when item has been served, or with the context's error, after
// which the item may still be served and must not be read.
func (b *Batcher[T]) Do(ctx context.Context, item T) error {
	b.mu.Lock()
	if b.busy == 0 && !b.crowded {
		// A lone caller serves itself, and pays for no goroutine switch.
		b.busy++
		b.mu.Unlock()
		defer func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			if len(b.queue) == 0 {
				b.busy--
			} else {
				go b.drain()
			}
		}()
		b.Serve(ctx, []T{item})
		return nil
	}
	if n := len(b.queue); n == 0 || len(b.queue[n-1].items) >= b.Max {
		b.queue = append(b.queue, &group[T]{done: make(chan struct{})})
	}
	g := b.queue[len(b.queue)-1]
	g.items = append(g.items, item)
	if b.busy < b.Lanes {
		b.busy++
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
func (b *Batcher[T]) next() *group[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 0 {
		b.busy--
		return nil
	}
	g := b.queue[0]
	b.queue[0] = nil
	b.queue, b.crowded = b.queue[1:], len(g.items) > 1
	return g
}

func (b *Batcher[T]) drain() {
	var g *group[T]
	defer func() {
		if g != nil { // Serve ended the goroutine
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
		b.Serve(context.Background(), g.items)
		close(g.done)
	}
}

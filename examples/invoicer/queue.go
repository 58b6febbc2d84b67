package main

import (
	"context"
	"iter"
	"sync"

	"golang.org/x/sync/semaphore"
)

// openBytes bounds the size of the open files together. A larger file goes alone.
const openBytes = 16 << 20

// job is one file on its way.
type job struct {
	file
	// work ends with --wait or a signal. From then on nothing is started, and
	// the job only reads what is known.
	work context.Context
	// turn closes when every earlier file has its run or has been refused, and
	// pass says the same of this one.
	turn <-chan struct{}
	pass func()
	// alike reports that an earlier file has the same key, or nearly.
	alike bool
}

// sendAll yields a line for each file, in the files' order.
func (s *sender) sendAll(ctx, work context.Context, files []file) iter.Seq[line] {
	results := make(chan chan line, len(files))
	go func() {
		defer close(results)
		// A file weighs at least its share, so one semaphore bounds count and size.
		room, share := semaphore.NewWeighted(openBytes), int64(openBytes/s.window())
		seen := map[string]bool{}
		turn := make(chan struct{})
		close(turn)
		for _, f := range files {
			weight := min(max(f.size(), share), openBytes)
			_ = room.Acquire(context.Background(), weight) // every job ends with ctx
			passed, next, result := make(chan struct{}), make(chan struct{}), make(chan line, 1)
			j := job{file: f, work: work, turn: turn, pass: sync.OnceFunc(func() { close(passed) }), alike: seen[f.likeness()]}
			seen[f.likeness()], turn = true, next
			results <- result
			go func() {
				defer room.Release(weight)
				defer j.pass()
				result <- s.sendOne(ctx, j)
			}()
			go func() {
				<-j.turn
				<-passed
				close(next)
			}()
		}
	}()
	return func(yield func(line) bool) {
		for result := range results {
			if !yield(<-result) {
				return
			}
		}
	}
}

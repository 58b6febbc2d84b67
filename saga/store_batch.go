package saga

import (
	"context"
	"fmt"
	"time"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/saga/internal/batch"
)

// storeTimeout ends a call to a store that has stopped answering.
const storeTimeout = time.Minute

// batchedStore merges the concurrent calls of many runs into few calls of the
// store. That is the group commit, and it also bounds the connections used.
type batchedStore struct {
	Store
	small, bulky batch.Batcher[*request[driver.Write, driver.Applied]]
	finds        batch.Batcher[*request[Ref, driver.StoredRun]]
	reads        batch.Batcher[*request[string, driver.Record]]
	loads        chan struct{}
}

type request[Q, A any] struct {
	questions []Q
	answers   []A
	err       error
}

func newBatchedStore(store Store) *batchedStore {
	s := &batchedStore{Store: store, loads: make(chan struct{}, 4)}
	serve(&s.small, 512, store.Commit)
	// Large documents queue apart, so that they hold up no lease or small write.
	serve(&s.bulky, 4, store.Commit)
	serve(&s.finds, 512, store.Find)
	serve(&s.reads, 256, store.Records)
	return s
}

func serve[Q, A any](b *batch.Batcher[*request[Q, A]], size int, call func(context.Context, []Q) ([]A, error)) {
	b.Max, b.Lanes = size, 1
	b.Serve = func(ctx context.Context, requests []*request[Q, A]) {
		questions := make([]Q, 0, len(requests))
		for _, r := range requests {
			questions = append(questions, r.questions...)
		}
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		answers, err := call(ctx, questions)
		if err == nil && len(answers) != len(questions) {
			err = fmt.Errorf("saga: the store gave %d answers to %d questions", len(answers), len(questions))
		}
		for _, r := range requests {
			if r.err = err; err == nil {
				r.answers, answers = answers[:len(r.questions)], answers[len(r.questions):]
			}
		}
	}
}

func ask[Q, A any](ctx context.Context, b *batch.Batcher[*request[Q, A]], questions ...Q) ([]A, error) {
	r := &request[Q, A]{questions: questions}
	if err := b.Do(ctx, r); err != nil {
		return nil, err
	}
	return r.answers, r.err
}

// first adapts a batch of one to a single answer.
func first[A any](answers []A, err error) (answer A, _ error) {
	if err == nil {
		answer = answers[0]
	}
	return answer, err
}

func (s *batchedStore) commit(ctx context.Context, w driver.Write) (driver.Applied, error) {
	size := 0
	for _, r := range w.Records {
		size += len(r.Value)
	}
	if w.Run != nil {
		for _, entry := range w.Run.Entries {
			size += len(entry)
		}
	}
	if size > 128<<10 {
		return first(ask(ctx, &s.bulky, w))
	}
	return first(ask(ctx, &s.small, w))
}

func (s *batchedStore) find(ctx context.Context, ref Ref) (driver.StoredRun, error) {
	return first(ask(ctx, &s.finds, ref))
}

func (s *batchedStore) records(ctx context.Context, keys []string) ([]driver.Record, error) {
	return ask(ctx, &s.reads, keys...)
}

func (s *batchedStore) journal(ctx context.Context, id RunID, skip int64) ([][]byte, error) {
	select {
	case s.loads <- struct{}{}:
		defer func() { <-s.loads }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return s.Journal(ctx, id, skip)
}

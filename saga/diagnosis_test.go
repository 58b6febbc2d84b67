package saga_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/saga"
)

var errUnreachable = &saga.Error{Kind: saga.KindLater, Code: "unreachable", Message: "connection refused"}

func TestAWaitThatIsCutShortQuotesTheFailureBeingRetried(t *testing.T) {
	inWorld(t, func(w *world) {
		s := chain("s", w.step("post", slices.Repeat([]error{errUnreachable}, 100)...))
		// The first process executes the run, and the second only reads it.
		for _, p := range []*process{w.idle(saga.Config{}, s), w.idle(saga.Config{}, s)} {
			ctx, cancel := context.WithTimeout(w.ctx, 100*time.Millisecond)
			_, err := s.Run(ctx, p.Engine, "1042")
			cancel()
			require.ErrorIs(w, err, context.DeadlineExceeded)
			require.ErrorContains(w, err, "pedido-1042 goes on, and last failed with: step post: unreachable: connection refused")
			_, outcome := errors.AsType[*saga.Error](err)
			assert.False(w, outcome, "the run has no outcome yet")
		}
	})
}

func TestAStepThatKeepsFailingIsLoggedOnce(t *testing.T) {
	for failures, lines := range map[int]int{2: 0, 9: 1} {
		t.Run("", func(t *testing.T) {
			inWorld(t, func(w *world) {
				var logs strings.Builder
				s := chain("s", w.step("post", slices.Repeat([]error{errUnreachable}, failures)...))
				mustRun(w, w.idle(saga.Config{Logger: slog.New(slog.NewTextHandler(&logs, nil))}, s), s)
				assert.Equal(w, lines, strings.Count(logs.String(), "code=unreachable step=post attempt=3 saga=s key=pedido-1042"))
				assert.Equal(w, lines, strings.Count(logs.String(), "\n"))
				assert.NotContains(w, logs.String(), "connection refused", "a message may quote a document")
			})
		})
	}
}

func TestASagaThatWasMadeTwiceIsToldApartFromAMissingOne(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.idle(saga.Config{}, chain("s", w.step("a")))
		_, err := run(w, p, chain("s", w.step("a")))
		assert.ErrorContains(w, err, "saga s was made twice")
	})
}

package observe

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/folio/folio/telemetry"
)

// Step names a step of a stretch, and the one that it compensates, if any.
type Step struct{ Name, Key, Undoing string }

// Outcome is how a call ended. Code is empty unless it is an error.
type Outcome struct {
	Kind, Code string
	Retried    bool // the engine tries again by itself
}

// Operation is the kind of a call.
type Operation struct{ name, span string }

// The operations.
var (
	Attempt = Operation{"attempt", telemetry.SpanAttempt}
	Undo    = Operation{"undo", telemetry.SpanUndo}
	Find    = Operation{"find", telemetry.SpanFind}
)

func (s *Stretch) attributes(step Step, more ...attribute.KeyValue) trace.SpanStartEventOption {
	more = append(more, telemetry.Step.String(step.Name), telemetry.StepKey.String(s.o.redact(step.Key)))
	if step.Undoing != "" {
		more = append(more, telemetry.Undoing.String(step.Undoing))
	}
	return s.o.attributes(s.ref, more...)
}

// Replayed reports an outcome served from the journal, and the span that made it.
func (s *Stretch) Replayed(step Step, outcome Outcome, origin string) {
	if s.o.replayed(s.Context, s.ref.Saga, step.Name); !s.o.config.OmitReplaySpans && s.traced() {
		s.o.mark(s.Context, telemetry.SpanReplay+" "+step.Name, origin, s.attributes(step, telemetry.Replayed.Bool(true), telemetry.Outcome.String(outcome.Kind)))
	}
}

// Compensated spans an undo made of other steps, each of which has had its own.
func (s *Stretch) Compensated(step Step, began time.Time, outcome Outcome) {
	_, span := s.o.tracer.Start(s.Context, telemetry.SpanUndo+" "+step.Name, trace.WithTimestamp(began), s.attributes(step))
	endSpan(span, outcome.Code, telemetry.Outcome.String(outcome.Kind))
}

// Call is the span of an attempt, an undo or a look-up.
type Call struct {
	trace.Span
	// Context is the one to make the call with.
	Context context.Context

	stretch   *Stretch
	step      string
	operation Operation
	number    int
	began     time.Time // zero for a call of another process
}

// Call begins the span of a call, under ctx.
func (s *Stretch) Call(ctx context.Context, step Step, operation Operation, number int, options ...trace.SpanStartOption) *Call {
	c := &Call{Span: s.span, Context: ctx, stretch: s, step: step.Name, operation: operation, number: number, began: time.Now()}
	if s.traced() {
		options = append(options, s.attributes(step, telemetry.Attempt.Int(number), telemetry.Replayed.Bool(false)))
		c.Context, c.Span = s.o.tracer.Start(ctx, operation.span+" "+step.Name, options...)
	}
	return c
}

// Crashed stands in for the span of a call that died with its process.
func (s *Stretch) Crashed(step Step, operation Operation, number int, ago time.Duration, outcome Outcome) {
	c := s.Call(s.Context, step, operation, number, trace.WithTimestamp(time.Now().Add(-ago)))
	c.began = time.Time{}
	c.Ended(outcome)
}

// loggedAttempt is the one attempt whose failure is logged: late enough to pass
// over a blip, and hours before a wrong address would park the run.
const loggedAttempt = 3

// Ended ends the span.
func (c *Call) Ended(outcome Outcome) {
	if c.number == loggedAttempt && outcome.Retried {
		c.stretch.warn("folio: step keeps failing", "code", outcome.Code, "step", c.step, "attempt", c.number)
	}
	c.stretch.o.attempted(c, outcome.Kind)
	endSpan(c.Span, outcome.Code, telemetry.Outcome.String(outcome.Kind))
}

// Borrowed ends an attempt that took another run's result, as a replay of it.
func (c *Call) Borrowed(origin string) {
	c.stretch.o.replayed(c.Context, c.stretch.ref.Saga, c.step)
	c.SetName(telemetry.SpanReplay + " " + c.step)
	c.AddLink(trace.Link{SpanContext: Parse(origin)})
	c.SetAttributes(telemetry.Replayed.Bool(true))
	endSpan(c.Span, "", telemetry.Outcome.String("ok"))
}

package saga

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/telemetry"
)

// A resumed run stays in its first trace while that is young and short.
const (
	sameTraceFor       = 10 * time.Minute
	sameTraceStretches = 8
)

// observer makes the engine's spans, measurements and logs.
//
// A span that is open when its process dies is never exported. So that no span
// is left without its parent, all spans of a run hang from an anchor, saga.start
// or saga.resume, which ends at once.
type observer struct {
	tracer  trace.Tracer
	meters  meters
	log     *slog.Logger
	redact  func(string) string
	replays bool
}

func newObserver(config Config) (*observer, error) {
	o := &observer{
		tracer: cmp.Or(config.TracerProvider, otel.GetTracerProvider()).Tracer(telemetry.Scope),
		log:    config.Logger, replays: !config.OmitReplaySpans,
	}
	o.redact = func(key string) (shown string) {
		if config.RedactKey == nil {
			return key
		}
		defer func() { _ = recover() }() // a key that cannot be redacted is not shown
		return config.RedactKey(key)
	}
	return o, o.meters.init(cmp.Or(config.MeterProvider, otel.GetMeterProvider()))
}

func (o *observer) attributes(ref Ref, more ...attribute.KeyValue) trace.SpanStartEventOption {
	all := append(make([]attribute.KeyValue, 0, 3+len(more)), telemetry.Key.String(o.redact(ref.Key)), telemetry.Saga.String(ref.Saga))
	if ref.Tenant != "" {
		all = append(all, telemetry.Tenant.String(ref.Tenant))
	}
	return trace.WithAttributes(append(all, more...)...)
}

func (o *observer) started(ctx context.Context, ref Ref) trace.SpanContext {
	_, span := o.tracer.Start(ctx, telemetry.SpanStart+" "+ref.Saga, o.attributes(ref))
	span.End()
	return span.SpanContext()
}

func (o *observer) resumed(ref Ref, origin trace.SpanContext) trace.SpanContext {
	_, span := o.tracer.Start(context.Background(), telemetry.SpanResume+" "+ref.Saga, o.attributes(ref), linkTo(origin))
	span.End()
	return span.SpanContext()
}

func (o *observer) running(ctx context.Context, ref Ref, reason string) trace.Span {
	_, span := o.tracer.Start(ctx, telemetry.SpanRun+" "+ref.Saga, o.attributes(ref, telemetry.Reason.String(reason)))
	return span
}

func (o *observer) warn(ref Ref, msg string, args ...any) {
	o.log.Warn(msg, append(args, "saga", ref.Saga, "key", o.redact(ref.Key), "tenant", ref.Tenant)...)
}

// traced is false where no SDK is installed, and the run's span does nothing.
func (x *execution) traced() bool { return x.span.IsRecording() || x.span.SpanContext().IsValid() }

// ended closes a stretch. The row is empty if the run was lost, not released.
func (o *observer) ended(x *execution, row *driver.StoredRun, end *ending) {
	halted := x.haltCause()
	state, code := string(row.State), ""
	switch {
	case row.State == Parked:
		code = codeOf(end.err)
		o.warn(x.ref, "folio: run parked", "code", code, "step", end.err.Step)
	case row.State == Rejected:
		code = codeOf(end.err)
	case row.Exists():
	case x.createErr != nil && (errors.Is(halted, driver.ErrStale) || errors.Is(halted, errSuperseded)):
		state = "joined" // another process created the run first
	case errors.Is(halted, errLeaseLost), errors.Is(halted, errSuperseded):
		state, code = "lost", "lease_lost"
		o.meters.lostLease(x.ref.Saga)
		o.warn(x.ref, "folio: lease lost to another owner")
	default:
		state, code = "lost", "store_failed"
		o.warn(x.ref, "folio: run given up for another owner", "error", halted)
	}
	if row.State.Finished() {
		o.meters.finished(row)
	}
	if x.span != nil {
		x.span.SetAttributes(telemetry.State.String(state))
		endSpan(x.span, code)
	}
}

func (o *observer) replayedRun(ctx context.Context, row *driver.StoredRun, origin string) {
	o.meters.replayed(ctx, row.Saga, "")
	if o.replays {
		_, span := o.tracer.Start(ctx, telemetry.SpanReplay+" "+row.Saga, linkTo(spanContext(origin)),
			o.attributes(row.Ref, telemetry.Replayed.Bool(true), telemetry.State.String(string(row.State))))
		span.End()
	}
}

func (o *observer) stepAttributes(a *activation, more ...attribute.KeyValue) trace.SpanStartEventOption {
	more = append(more, telemetry.Step.String(a.name), telemetry.StepKey.String(o.redact(a.step.key)))
	if of := a.run.undoing; of != nil {
		more = append(more, telemetry.Undoing.String(of.name))
	}
	return o.attributes(a.x.ref, more...)
}

func (o *observer) replayedStep(a *activation) {
	o.meters.replayed(a.x.scope, a.x.ref.Saga, a.name)
	if o.replays && a.x.traced() {
		_, span := o.tracer.Start(a.x.scope, telemetry.SpanReplay+" "+a.name, linkTo(spanContext(a.step.span)),
			o.stepAttributes(a, telemetry.Replayed.Bool(true), telemetry.Outcome.String(outcomeOf(a.step.err))))
		span.End()
	}
}

// loggedAttempt is the one attempt whose failure is logged: late enough to pass
// over a blip, and hours before a wrong address would park the run.
const loggedAttempt = 3

// attemptSpan is the span of a call, an undo or a look-up.
type attemptSpan struct {
	trace.Span
	ctx       context.Context
	a         *activation
	operation string
	number    int
	began     time.Time
}

func (o *observer) attempting(ctx context.Context, a *activation, number int, find bool, options ...trace.SpanStartOption) (context.Context, *attemptSpan) {
	name, operation := telemetry.SpanAttempt, "attempt"
	if find {
		name, operation = telemetry.SpanFind, "find"
	} else if a.undo {
		name, operation = telemetry.SpanUndo, "undo"
	}
	span := a.x.span
	if a.x.traced() {
		options = append(options, o.stepAttributes(a, telemetry.Attempt.Int(number), telemetry.Replayed.Bool(false)))
		ctx, span = o.tracer.Start(ctx, name+" "+a.name, options...)
	}
	return ctx, &attemptSpan{Span: span, ctx: ctx, a: a, operation: operation, number: number, began: time.Now()}
}

// crashed stands in for the span that died with its process.
func (o *observer) crashed(a *activation) {
	flying := a.step.flying
	began := time.Now().Add(flying.At.time().Sub(a.x.engine.clock.now()))
	_, span := o.attempting(a.x.scope, a, a.step.attempts, flying.Type == eventFind, trace.WithTimestamp(began))
	span.began = time.Time{}
	span.end(&Error{Kind: KindUnknown, Code: codeCrash})
}

func (s *attemptSpan) end(cause *Error) {
	code := ""
	if cause != nil && cause.Kind != KindPending {
		code = codeOf(cause)
		if s.number == loggedAttempt && (cause.Kind == KindUnknown || cause.Kind == KindLater) {
			s.a.x.engine.watch.warn(s.a.x.ref, "folio: step keeps failing", "code", code, "step", s.a.name, "attempt", s.number)
		}
	}
	s.finish(outcomeOf(cause), code)
}

func (s *attemptSpan) endAbsent() { s.finish("not_found", "") }

// endShared ends an attempt that gave way to another run's, as a replay of it
// if that had a result.
func (s *attemptSpan) endShared(step *step) {
	if !step.borrowed {
		s.end(cmp.Or(step.err, errSuspended))
		return
	}
	s.a.x.engine.watch.meters.replayed(s.ctx, s.a.x.ref.Saga, step.name)
	s.SetName(telemetry.SpanReplay + " " + step.name)
	s.AddLink(trace.Link{SpanContext: spanContext(step.span)})
	s.SetAttributes(telemetry.Replayed.Bool(true), telemetry.Outcome.String("ok"))
	s.End()
}

func (s *attemptSpan) finish(outcome, code string) {
	s.a.x.engine.watch.meters.attempted(s, outcome)
	s.SetAttributes(telemetry.Outcome.String(outcome))
	endSpan(s.Span, code)
}

// compensated spans a compensation made of other steps, each of which has had
// its own. A plain Undo needs no second span.
func (o *observer) compensated(x *execution, s *step, began time.Time, err error) {
	x.mu.Lock()
	plain := x.journal.named[stepName{s.name, s.key, true}] != nil
	x.mu.Unlock()
	if plain {
		return
	}
	var cause *Error
	code := ""
	if err != nil {
		if cause = classify(err); cause.Kind != KindPending {
			code = codeOf(cause)
		}
	}
	_, span := o.tracer.Start(x.scope, telemetry.SpanUndo+" "+s.name, trace.WithTimestamp(began), o.attributes(x.ref,
		telemetry.Step.String(s.name), telemetry.StepKey.String(o.redact(s.key)), telemetry.Outcome.String(outcomeOf(cause))))
	endSpan(span, code)
}

func endSpan(span trace.Span, code string) {
	if code != "" {
		span.SetAttributes(telemetry.ErrorType.String(code))
		span.SetStatus(codes.Error, code)
	}
	span.End()
}

func codeOf(cause *Error) string { return cmp.Or(cause.Code, string(cause.Kind)) }

func outcomeOf(cause *Error) string {
	if cause == nil {
		return "ok"
	}
	return string(cause.Kind)
}

func linkTo(span trace.SpanContext) trace.SpanStartOption {
	if !span.IsValid() {
		return trace.WithLinks()
	}
	return trace.WithLinks(trace.Link{SpanContext: span})
}

// spanText is a span's trace id, span id and flags in hexadecimal, or empty.
func spanText(span trace.SpanContext) string {
	if !span.IsValid() {
		return ""
	}
	return span.TraceID().String() + span.SpanID().String() + span.TraceFlags().String()
}

func spanContext(text string) trace.SpanContext {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != 25 {
		return trace.SpanContext{}
	}
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(raw), SpanID: trace.SpanID(raw[16:]), TraceFlags: trace.TraceFlags(raw[24]), Remote: true,
	})
}

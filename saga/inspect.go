package saga

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga/driver"
)

// Report is all that is known of a run.
type Report struct {
	Info
	// Version counts from 1 and rises with each operator's action. See Action.
	Version int `json:"version"`
	// Retryable reports that Engine.Retry takes the run.
	Retryable bool     `json:"retryable,omitempty"`
	Labels    []string `json:"labels,omitempty"`
	// Parent is set for a child run.
	Parent *Ref            `json:"parent,omitempty"`
	Input  json.RawMessage `json:"input,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	// Pruned reports that only Info, Result and the steps with Keep are left.
	Pruned bool         `json:"pruned,omitempty"`
	Steps  []StepReport `json:"steps"`
	Events []Event      `json:"events"`
}

// StepReport is where one step of a run stands.
type StepReport struct {
	ID   int    `json:"id"`
	Name string `json:"name"`
	Key  string `json:"key"`
	// CallKey is the Call.Key under which it was attempted, to look it up by.
	CallKey string `json:"call_key,omitempty"`
	// Undo marks the Undo of the step with the same name and key.
	Undo bool `json:"undo,omitempty"`
	// State is done, borrowed, undone, rejected, settled, running, unknown, parked or waiting.
	State    string `json:"state"`
	Attempts int    `json:"attempts"`
	// Settleable reports that Engine.Settle takes the step.
	Settleable  bool            `json:"settleable,omitempty"`
	Destination string          `json:"destination,omitempty"`
	Input       json.RawMessage `json:"input,omitempty"`
	Result      json.RawMessage `json:"result,omitempty"`
	Err         *Error          `json:"error,omitempty"`
}

// Event is one entry of a run's history.
type Event struct {
	// Type is one of
	//   - start, resume, unwind and release, for the run;
	//   - attempt and find, each followed by result, error or absent, and undone, for a step;
	//   - retry, cancel and settle, for an operator's action.
	Type string    `json:"type"`
	At   time.Time `json:"at"`
	// Step is the ID of the step concerned, and Attempt the number of its last attempt.
	Step    int `json:"step,omitempty"`
	Attempt int `json:"attempt,omitempty"`
	// Replays is, for a resume, how many steps already had a result to replay.
	Replays int `json:"replays,omitempty"`
	// State is, for a release, the state in which the run was left.
	State State `json:"state,omitempty"`
	// Due is when the run or step was next due, or an attempt's deadline.
	Due time.Time `json:"due,omitzero"`
	Err *Error    `json:"error,omitempty"`
	// Happened says, for a settle, which way the step was settled.
	Happened bool `json:"happened,omitempty"`
	// By and Why are the operator's. A resume gives its reason in Why.
	By      string `json:"by,omitempty"`
	Why     string `json:"why,omitempty"`
	TraceID string `json:"trace_id,omitempty"`
}

// Inspect returns a run with its steps and its whole history, or ErrNotFound.
func (e *Engine) Inspect(ctx context.Context, saga string, key keys.Key) (*Report, error) {
	row, err := e.lookUp(ctx, saga, key)
	if err != nil {
		return nil, err
	}
	info, err := first(e.describe(ctx, row))
	if err != nil {
		return nil, err
	}
	end, _ := summaryOf(&row) // describe has read it
	report := &Report{Info: info}
	if row.State == Completed {
		report.Result = json.RawMessage(end.Result)
	}

	var j journal
	observe := func(ev *event) {
		if ev.Type != eventCommit && ev.Type != eventStep {
			report.Events = append(report.Events, j.describeEvent(ev))
		}
	}
	if err := e.load(ctx, &row, &j, observe); err != nil {
		return nil, err
	}
	if report.Pruned = j.start.Type == ""; !report.Pruned {
		requests, err := cancelRequests.Read(ctx, e, row.ID.String())
		if err != nil {
			return nil, err
		}
		j.addCancels(requests[row.ID.String()], observe)
	}
	report.Version = 1 + len(j.actions)
	report.Retryable = (row.State == Parked || row.State == Waiting) && j.idleRetry() == ""
	report.Labels, report.Input = j.start.Labels, j.start.payload
	if n := len(j.start.Ancestors); n > 0 {
		report.Parent = &j.start.Ancestors[n-1]
	}
	report.Steps = make([]StepReport, 0, len(j.steps))
	for _, id := range slices.Sorted(maps.Keys(j.steps)) {
		report.Steps = append(report.Steps, j.describeStep(j.steps[id], &row))
	}
	return report, nil
}

func (j *journal) describeEvent(ev *event) Event {
	out := Event{Type: ev.Type, At: ev.At.time(), Step: ev.Step, State: ev.State, Due: ev.Due.time(), Err: ev.Err, By: ev.By, Why: ev.Why}
	if s := j.steps[ev.Step]; s != nil {
		out.Attempt = s.attempts
	}
	switch ev.Type {
	case eventAttempt:
		out.Due = ev.Deadline.time()
	case eventSettle:
		out.Happened = len(ev.payload) > 0
	case eventResume:
		out.Replays = len(j.done)
	}
	if span := spanContext(ev.Span); span.IsValid() {
		out.TraceID = span.TraceID().String()
	}
	return out
}

func (j *journal) describeStep(s *step, row *driver.StoredRun) StepReport {
	run := row.State
	out := StepReport{
		ID: s.id, Name: s.name, Key: s.key, Undo: s.undo, State: "waiting", Attempts: s.attempts,
		Settleable:  (run == Parked || run == Waiting) && j.settleable(s),
		Destination: s.destination, Input: s.input, Result: s.result, Err: s.err,
	}
	if key, err := keys.Parse(s.key); err == nil && s.attempts > 0 {
		out.CallKey = callKey(row.Ref, key, s).String()
	}
	switch {
	case s.undone:
		out.State = "undone"
	case s.borrowed:
		out.State = "borrowed"
	case s.result != nil:
		out.State = "done"
	case s.settlement != nil:
		out.State = "settled"
	case s.rejected:
		out.State = "rejected"
	case s.flying != nil && run == Running:
		out.State = "running"
	case s.inDoubt():
		out.State = "unknown"
	case s.blocked:
		out.State = "parked"
	}
	return out
}

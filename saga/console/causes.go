package console

import (
	"slices"

	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/internal/journal"
)

// Cause explains why runs need attention, to somebody who has not read the code.
type Cause struct {
	// Title is a few words, Meaning a sentence on what happened, and Advice
	// one on what to do.
	Title   string `json:"title"`
	Meaning string `json:"meaning"`
	Advice  string `json:"advice"`
}

const (
	codeUnknown  = string(journal.CodeUnknown)
	codeExpired  = string(journal.CodeExpired)
	codeNoReturn = string(journal.CodeNoReturn)

	settleAdvice = "Look it up on the other side, then settle the step as having happened or not."
)

// Causes that no error code stands for.
var (
	expiringCause = Cause{"Keys near expiry",
		"A step may have happened, and the other side will soon forget its key. After that it cannot safely be sent again.",
		"Fix what the last error names and retry now, or look it up and settle the step."}
	unknownCause = Cause{"Waiting for a clear answer",
		"An attempt got no clear answer, so it may have happened. It is being looked up, or retried under the same key while that is safe.",
		"Nothing, if the other side recovers soon. Do not repeat the work by hand."}
	settledCause = Cause{"A settlement is waiting",
		"An operator has said what became of a step. That it did not happen counts only once its last attempt can no longer arrive.",
		"Nothing. The run goes on by itself."}
	unregisteredCause = Cause{"No process runs this saga",
		"No process has worked on this saga in the last minute, so its runs stand still.",
		"Start a process that passes the saga to saga.New and calls Work. If it was renamed, register the old name too."}
)

// ifCancelled replaces the explanations whose advice is to retry, which cannot
// move a cancelled run forward.
var ifCancelled = map[string]Cause{
	codeUnknown: {"Cancelled, but it may have happened",
		"An attempt got no clear answer. The run is cancelled, so it is not sent again, and nothing is undone until its outcome is known.", settleAdvice},
	codeNoReturn: {"Cancelled past the point of no return",
		"The run was cancelled after a step that cannot be undone, so every step was left as it is.",
		"Reverse by hand what has to be, then cancel again to close the run as it stands."},
}

// parkedBy explains the error of a parked run.
func (c *console) parkedBy(err *saga.Error) Cause {
	if err == nil {
		err = &saga.Error{}
	}
	if cause, known := c.causes[err.Code]; known {
		return cause
	}
	cause := Cause{"A step asked for an operator", "The step stopped the run, as another attempt would not help.", "Fix what its message names, then retry."}
	if err.Code != "" {
		cause.Title += ": " + err.Code
	}
	if err.Unknown {
		cause.Meaning, cause.Advice = "The step may have happened, and another attempt would not tell.", settleAdvice
	}
	return cause
}

// diagnose explains why a run needs attention, or returns nil.
func (c *console) diagnose(report *saga.Report) *Cause {
	run := report.Info
	instead, replaced := ifCancelled[codeOf(run)]
	settled := func(s saga.StepReport) bool { return phaseOf(&s) == journal.PhaseSettled }
	switch {
	case run.State == saga.Parked && replaced && cancelled(report):
		return &instead
	case run.State == saga.Parked:
		return new(c.parkedBy(run.Cause))
	case run.Unregistered:
		return &unregisteredCause
	case run.State == saga.Waiting && slices.ContainsFunc(report.Steps, settled):
		return &settledCause
	case run.State == saga.Waiting && !run.Unknown.IsZero():
		return &unknownCause
	}
	return nil
}

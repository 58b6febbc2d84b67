package console

import "github.com/folio/folio/saga"

// Cause explains why runs need attention, to somebody who has not read the code.
type Cause struct {
	// Title is a few words, Meaning a sentence on what happened, and Advice
	// one on what to do.
	Title   string `json:"title"`
	Meaning string `json:"meaning"`
	Advice  string `json:"advice"`
}

const (
	codeExpired  = "key_expired"
	codeNoReturn = "past_no_return"

	settleAdvice = "Look it up on the other side, then settle the step as having happened or not."
)

// engineCauses has every code with which the engine parks a run.
var engineCauses = map[string]Cause{
	"outcome_unknown": {"It may have happened",
		"An attempt got no clear answer and no more will be made, so nothing is undone or sent again.",
		"Retry, which resends under the same key only while that is safe. Or look it up on the other side and settle the step."},
	codeExpired: {"Too late to resend",
		"An attempt got no clear answer, and the other side may have forgotten its key, so sending it again could do it twice.",
		settleAdvice},
	"destination_changed": {"The destination changed",
		"An attempt got no clear answer, and the address or the credentials have changed since, so its key would not prevent a duplicate.",
		"Restore the old settings and retry, or look it up at the old destination and settle the step."},
	"retries_exhausted": {"Out of retries",
		"Every attempt failed before it had any effect.",
		"Fix what the last error names, then retry."},
	"deadline_passed": {"The run's deadline passed",
		"The run still had work to do at the deadline that it was started with.",
		"Retry to go on without the deadline, or cancel to undo what was done."},
	codeNoReturn: {"Stopped past the point of no return",
		"The run was rejected or cancelled after a step that cannot be undone, so every step was left as it is.",
		"Fix a rejected step's cause and retry, or do it by hand and settle it. Cancel to close the run as it stands."},
	"undo_failed": {"An undo failed",
		"The run is undoing its steps, and one of them could not be reversed.",
		"Fix what the error names and retry, or reverse it by hand and settle the undo as having happened."},
	"drift": {"The code no longer matches the run",
		"The saga asks for other steps than those that this run recorded, usually after a deploy.",
		"Restore the step's old name and key, or mark a new step as Inserted; deploy, then retry."},
	"key_conflict": {"The key was used with other input",
		"Another run has already used this step's key for something different.",
		"Compare the two runs. Cancel this one, and start the work again under a key of its own if it is still wanted."},
	"key_held": {"Another run holds the key",
		"An unfinished run has the same step and could still undo it, so this one cannot rely on it.",
		"See the other run to its end, then retry."},
	"key_repeated": {"One key for two calls",
		"The saga reached a step twice under one key with different input, which would have dropped the second call.",
		"Give each call a key of its own; deploy, then retry."},
	"saga_failed": {"The saga returned an error",
		"The saga's own code failed between steps. Nothing was undone.",
		"Fix what the error names, then retry, or cancel to undo what was done."},
	"panic": {"The code panicked",
		"The saga's code panicked. Nothing was undone.",
		"Fix the fault that the stack trace shows; deploy, then retry."},
	"crash_loop": {"Its process keeps dying",
		"Process after process died while executing this run, so it was set aside.",
		"Look for an out-of-memory kill or a fatal error in the logs, fix it, then retry."},
	"stuck": {"A step never returned",
		"A step ignored its timeout and may still be running.",
		"Restart the process that ran it and make the step honour its context, then retry or settle."},
	"track_failed": {"An outcome could not be recorded",
		"The records that go with a step could not be written.",
		"Fix what the error names, then retry."},
	"bad_value": {"A value does not fit its type",
		"An input or a result cannot be stored, or the stored one no longer fits the code.",
		"Make the type fit, deploy and retry. If the value came from settling, settle again with a corrected result."},
	"bad_step": {"A step is wrongly defined",
		"A step or a fan-out has a missing or invalid name, key or setting.",
		"Correct what the error names; deploy, then retry."},
	"concurrent_use": {"A run was shared between goroutines",
		"The saga called steps from goroutines of its own, which cannot be replayed.",
		"Use saga.Each; deploy, then retry."},
	"limit_reached": {"The run is too large",
		"The run has more steps or deeper nesting than the engine allows.",
		"Cancel it, and split the work over several runs."},
	"unreadable_journal": {"The journal cannot be read",
		"The run's stored history is damaged or incomplete.",
		"Restore its rows from a backup, then retry."},
}

// Causes that no error code stands for.
var (
	expiringCause = Cause{"Keys near expiry",
		"A step may have happened, and the other side will soon forget its key. After that it cannot safely be sent again.",
		"Fix what the last error names and retry now, or look it up and settle the step."}
	unknownCause = Cause{"Waiting for a clear answer",
		"An attempt got no clear answer, so it may have happened. It is being retried under the same key.",
		"Nothing, if the other side recovers soon. Do not repeat the work by hand."}
	unregisteredCause = Cause{"No process runs this saga",
		"No process has worked on this saga in the last minute, so its runs stand still.",
		"Start a process that passes the saga to saga.New and calls Work. If it was renamed, register the old name too."}
)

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
func (c *console) diagnose(run saga.Info) *Cause {
	switch {
	case run.State == saga.Parked:
		return new(c.parkedBy(run.Cause))
	case run.Unregistered:
		return &unregisteredCause
	case run.State == saga.Waiting && !run.Unknown.IsZero():
		return &unknownCause
	}
	return nil
}

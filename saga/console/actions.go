package console

import (
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/folio/folio/saga"
)

const maxReason = 4096 // bytes, the engine's limit

// confirmation is the page that says what an action will do and asks for a reason.
type confirmation struct {
	Question string `json:"question"`
	Effect   string `json:"effect"`
	// Runs are those affected, or the newest of them.
	Runs []saga.Info `json:"runs"`
	// Count is how many a retry of all would take, up to maxCounted.
	Count int `json:"count,omitzero"`
	// Close is what a cancel must send back.
	Close  bool            `json:"close,omitzero"`
	Settle *settleQuestion `json:"settle,omitempty"`

	Button string `json:"-"`
	Tone   Tone   `json:"-"`
	Back   string `json:"-"`
	// Error and Reason are those of a form that was refused.
	Error  string `json:"-"`
	Reason string `json:"-"`
}

func (page *confirmation) reply() *reply {
	return &reply{template: "confirm", title: page.Button, data: page}
}

// perform does an action for the request's user and reason. A form that is
// refused comes back with the cause and with what was typed.
func (c *console) perform(r *request, page *confirmation, act func(saga.Action) (*reply, error)) (rep *reply, err error) {
	switch why := trim(strings.ReplaceAll(r.body.Reason, "\r\n", "\n")); {
	case why == "":
		err = badRequest("Give a reason. It is kept in the run's history.")
	case len(why) > maxReason || !utf8.ValidString(why):
		err = badRequest("The reason must be UTF-8 text of at most %d bytes.", maxReason)
	default:
		rep, err = act(saga.Action{By: r.access.User, Why: why})
	}
	if p := explain(err); p != nil && !r.wantsJSON() {
		page.Error, page.Reason = p.text, r.body.Reason
		rep, err = page.reply(), nil
		rep.status = p.status
	}
	return rep, err
}

// recorded is the answer to an action on one run.
func recorded(r *request, run saga.Info) *reply {
	return &reply{redirect: about("run", run, "done", r.name), json: map[string]string{"recorded": r.name, "url": about("run", run)}}
}

func (c *console) retry(r *request) (*reply, error) {
	report, err := c.report(r)
	if err != nil {
		return nil, err
	}
	run := report.Info
	if !retryable(run.State) {
		return nil, refuse(http.StatusConflict, "The run %s is %s, and only a parked or waiting run can be retried.", run.Key, run.State)
	}
	page := &confirmation{
		Question: "Retry this run?", Effect: "It resumes now. " + retryEffect,
		Runs: []saga.Info{run}, Button: "Retry", Back: about("run", run),
	}
	if !r.acts() {
		return page.reply(), nil
	}
	return c.perform(r, page, func(action saga.Action) (*reply, error) {
		return recorded(r, run), c.Engine.Retry(r.ctx, run.Saga, run.Key, action)
	})
}

const retryEffect = "Attempts are counted afresh and any deadline is lifted. Finished steps are not repeated, " +
	"and a step that cannot safely be sent again parks once more."

const maxCounted = 500

func (c *console) retryAll(r *request) (*reply, error) {
	selected, filter, err := c.selection(r)
	if err != nil {
		return nil, err
	}
	filter, ok := resumable(filter)
	if !ok {
		return nil, badRequest("Choose a state whose runs can be retried, such as parked or waiting.")
	}
	filter.Limit = maxCounted + 1
	runs, err := c.Engine.List(r.ctx, filter)
	if err != nil {
		return nil, err
	}
	page := &confirmation{
		Question: "Retry " + plural(len(runs), "run") + "?", Effect: "Every run that matches when you confirm resumes. " + retryEffect,
		Runs: runs[:min(len(runs), 5)], Count: min(len(runs), maxCounted), Button: "Retry all", Back: selected.URL("runs"),
	}
	if len(runs) > maxCounted {
		page.Question = "Retry more than " + plural(maxCounted, "run") + "?"
	}
	if !r.acts() {
		return page.reply(), nil
	}
	return c.perform(r, page, func(action saga.Action) (*reply, error) {
		n, err := c.Engine.RetryAll(r.ctx, filter, action)
		if err != nil {
			c.log(r, err)
			return nil, refuse(http.StatusInternalServerError,
				"It stopped after %s, for a cause that is in the application's log. Confirm again for the rest.", plural(n, "run"))
		}
		return &reply{redirect: address(page.Back, "retried", strconv.Itoa(n)), json: map[string]int{"retried": n}}, nil
	})
}

func (c *console) cancel(r *request) (*reply, error) {
	report, err := c.report(r)
	if err != nil {
		return nil, err
	}
	run := report.Info
	if run.State.Finished() {
		return nil, refuse(http.StatusConflict, "The run %s is already %s.", run.Key, run.State)
	}
	page := &confirmation{
		Question: "Cancel this run?",
		Effect: "It stops, and its finished steps are undone in reverse order. This cannot be taken back. " +
			"If a step may have happened, or one cannot be undone, the run parks instead and nothing is undone.",
		Runs: []saga.Info{run}, Button: "Cancel the run", Tone: Danger, Back: about("run", run),
		Close: run.State == saga.Parked && codeOf(run) == codeNoReturn,
	}
	if page.Close {
		page.Question, page.Button = "Close this run as it stands?", "Close the run"
		page.Effect = "It is past a point of no return, so nothing is undone: it ends as cancelled with every step left as it is. This cannot be taken back."
	}
	if !r.acts() {
		return page.reply(), nil
	}
	return c.perform(r, page, func(action saga.Action) (*reply, error) {
		// Or a cancel sent twice would close the run that the first one parked.
		if r.body.Close != page.Close {
			return nil, refuse(http.StatusConflict, "Nothing was done, as cancelling now means something else (close is %t). Read it again before you confirm.", page.Close)
		}
		return recorded(r, run), c.Engine.Cancel(r.ctx, run.Saga, run.Key, action)
	})
}

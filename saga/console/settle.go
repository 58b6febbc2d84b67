package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/folio/folio/saga"
)

// settleQuestion is what an operator needs in order to look a step up.
type settleQuestion struct {
	Step        stepRow `json:"step"`
	Destination string  `json:"destination,omitempty"`
	// InDoubt reports that "it did not happen" is a possible answer.
	InDoubt bool `json:"in_doubt"`
	// Hint says what result to give.
	Hint     string   `json:"hint"`
	Sections sections `json:"views"`

	Happened bool   `json:"-"`
	Result   string `json:"-"`
}

func (c *console) settle(r *request) (*reply, error) {
	report, step, err := c.reportAndStep(r)
	if err != nil {
		return nil, err
	}
	run := report.Info
	if !step.Settleable {
		return nil, refuse(http.StatusConflict, "There is nothing to settle just now: the step %s is %s, and its run is %s.", step.Name, step.State, run.State)
	}
	question := &settleQuestion{
		Step: rowOf(run, step), Destination: step.Destination, InDoubt: step.State == "unknown",
		Hint: cmp.Or(c.results[step.Name], "JSON, as the step returns it, or {} if it returns nothing."), Sections: c.sectionsOf(r, report),
		Happened: r.body.Happened != nil && *r.body.Happened, Result: string(r.body.Result),
	}
	page := &confirmation{
		Question: "What became of the step " + step.Name + "?",
		Effect:   "Check on the other side first. The run takes your word and goes on, so a wrong answer can lose the work or do it twice.",
		Runs:     []saga.Info{run}, Settle: question, Button: "Settle", Back: about("run", run),
	}
	if !r.acts() {
		return page.reply(), nil
	}
	return c.perform(r, page, func(action saga.Action) (*reply, error) {
		settlement, err := settlementOf(r.body, step)
		if err != nil {
			return nil, err
		}
		return recorded(r, run), c.Engine.Settle(r.ctx, run.Saga, run.Key, settlement, action)
	})
}

func settlementOf(b body, step *saga.StepReport) (saga.Settlement, error) {
	settlement := saga.Settlement{Step: step.ID, Attempts: b.Attempts, Result: b.Result}
	switch {
	case b.Happened == nil:
		return settlement, badRequest("Say whether it happened.")
	case b.Attempts != step.Attempts:
		// Or a form sent late or twice would vouch for an attempt that nobody checked.
		return settlement, refuse(http.StatusConflict,
			"Nothing was done: the step has had %s, and your answer is about %d. Check again before you settle it.", plural(step.Attempts, "attempt"), b.Attempts)
	case !*b.Happened && b.Result != nil:
		return settlement, badRequest("A step that did not happen has no result. Clear it, or say that it happened.")
	case !*b.Happened:
		return settlement, nil
	case b.Result == nil && step.Undo:
		settlement.Result = []byte("null")
		return settlement, nil
	case b.Result == nil:
		return settlement, badRequest("Give the step's result as JSON.")
	}
	result := jsontext.Value(slices.Clone(b.Result))
	if err := result.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false)); err != nil {
		return settlement, badRequest("The result is not JSON: %s.", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	settlement.Result = []byte(result)
	return settlement, nil
}

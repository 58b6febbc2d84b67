package console_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/folio/folio/keys"
	"github.com/folio/folio/saga"
	"github.com/folio/folio/saga/console"
)

func TestAFormIsRefusedOnceAnotherActionHasCome(t *testing.T) {
	type action struct {
		path   string
		fields []string
		said   string
		then   saga.State
	}
	settle := at("settle", "a") + "&step=2"
	actions := map[string]action{
		"retry":        {at("retry", "a"), nil, "retried the run", saga.Parked},
		"cancel":       {at("cancel", "a"), nil, "cancelled the run", saga.Parked},
		"happened":     {settle, []string{"happened", "true", "result", `"x"`}, "settled that step send happened", saga.Completed},
		"not happened": {settle, []string{"happened", "false"}, "settled that step send did not happen", saga.Waiting},
	}
	for name, first := range actions {
		t.Run(name, func(t *testing.T) {
			w := inMemory(t)
			w.start("a", "send", errTimeout, saga.Parked)
			click := w.with("User", "day shift").open(first.path)
			late := map[string]func(...string) response{}
			for name, second := range actions {
				late[name] = w.with("User", "night shift").open(second.path)
			}
			require.Equal(t, http.StatusOK, click(first.fields...).Status)
			w.await("a", first.then, "send", 1)

			refused := map[string]response{"a double click": click(first.fields...)}
			for name, second := range actions {
				refused[name] = late[name](second.fields...)
			}
			for name, r := range refused {
				assert.Equal(t, http.StatusConflict, r.Status, name)
				assert.Contains(t, r.text(), "day shift "+first.said, name)
				assert.NotContains(t, r.Body, `name="version"`, "%s: the form must not come back ready to overrule", name)
				assert.Contains(t, r.links(), at("run", "a"), name)
			}
			assert.Equal(t, 2, w.await("a", first.then, "send", 1).Version)
			assert.Equal(t, 1, w.count("send a"))
		})
	}
}

func TestBackDoesNotLoadAFormAfresh(t *testing.T) {
	w := inMemory(t)
	w.start("a", "send", errTimeout, saga.Parked)
	forms := slices.DeleteFunc(w.page(at("run", "a")).links(), func(link string) bool {
		page, _, _ := strings.Cut(link, "?")
		return !slices.Contains([]string{"retry", "cancel", "settle"}, page)
	})
	require.Len(t, forms, 4)
	for _, form := range forms {
		w.page(form)
	}
	w.with("User", "day shift").open(at("retry", "a"))()
	w.await("a", saga.Parked, "send", 1)
	for _, form := range forms {
		r := w.get(form)
		assert.Equal(t, http.StatusConflict, r.Status, form)
		assert.Contains(t, r.text(), "by day shift: retried (a test)", form)
	}
}

func TestTheVersionIsOptionalInJSONAndNeverGuessed(t *testing.T) {
	w := inMemory(t)
	w.start("a", "send", errCredentials, saga.Parked)
	retry := at("retry", "a")
	type versioned struct{ Version int }
	version := read[versioned](w.client, at("run", "a")).Version
	assert.Equal(t, versioned{version}, read[versioned](w.client, retry))

	body := fmt.Sprintf(`{"reason":"x","version":%d}`, version)
	assert.Equal(t, http.StatusOK, w.post(retry, body).Status)
	w.await("a", saga.Parked, "send", 2)
	again := w.post(retry, body)
	assert.Equal(t, http.StatusConflict, again.Status)
	assert.Contains(t, again.Body, "on-call retried the run")
	assert.Equal(t, http.StatusBadRequest, w.submit(retry, "reason", "x", "version", "one").Status)
	assert.Equal(t, http.StatusBadRequest, w.post(retry, `{"reason":"x","version":-1}`).Status)

	assert.Equal(t, http.StatusOK, w.post(retry, `{"reason":"x"}`).Status)
	w.await("a", saga.Parked, "send", 3)
}

func TestACancelledRunIsOfferedNoRetry(t *testing.T) {
	for step, test := range map[string]struct {
		answer        error
		title, button string
	}{
		"send":   {errTimeout, "Cancelled, but it may have happened", "Settle…"},
		"notify": {errCredentials, "Cancelled past the point of no return", "Cancel…"},
	} {
		w := inMemory(t)
		w.start("a", step, test.answer, saga.Parked)
		assert.Contains(t, w.page(at("run", "a")).links(), at("retry", "a")+"&version=1")
		w.open(at("cancel", "a"))()
		w.await("a", saga.Parked, step, 1)

		page := w.page(at("run", "a")).text()
		assert.Contains(t, page, "parked "+test.button+" "+test.title)
		assert.NotRegexp(t, "(?i)retry", page)
		assert.Equal(t, http.StatusConflict, w.get(at("retry", "a")).Status)
		assert.Contains(t, w.post(at("retry", "a"), `{"reason":"x"}`).Body, "on-call cancelled the run")
	}
}

func TestASettlementThatWaitsIsShown(t *testing.T) {
	w := inMemory(t)
	w.start("a", "send", errTimeout, saga.Parked)
	w.open(at("settle", "a")+"&step=2")("happened", "false")
	w.await("a", saga.Waiting, "send", 1)
	page := w.page(at("run", "a"))
	assert.Contains(t, page.text(), "A settlement is waiting")
	assert.Regexp(t, `busy">settled<`, page.Body)
	assert.NotContains(t, page.text(), "Settle…")
}

func TestAStepShowsTheKeyThatItWasCalledWith(t *testing.T) {
	w := inMemory(t)
	charge := saga.Step[string, string]{Name: "charge", Retry: saga.Retry{Attempts: 1}}
	sent := make(chan string, 1)
	charge.Do = func(_ context.Context, call *saga.Call, _ string) (string, error) {
		sent <- call.Key.String()
		return "", errTimeout
	}
	pay := saga.Define("pay", keys.Custom, charge.Call)
	_, err := pay.Run(t.Context(), work(t, w.store, pay), "a")
	require.ErrorIs(t, err, saga.ErrParked)
	key := <-sent
	for _, page := range []string{"step", "settle"} {
		assert.Contains(t, w.page(page+"?saga=pay&key=a&step=1").text(), "Call key "+key+" Look for this")
	}
}

func TestAStepThatAnUndoReopensIsShown(t *testing.T) {
	w := inMemory(t)
	notify := saga.Step[string, string]{Name: "notify", Key: func(s string) keys.Key { return keys.Custom(s) }}
	notify.Do = func(_ context.Context, call *saga.Call, _ string) (string, error) {
		if call.Attempt == 1 {
			return "", saga.Later(time.Hour, nil)
		}
		return "sent", nil
	}
	reserve := saga.Step[string, string]{
		Name: "reserve", Do: func(context.Context, *saga.Call, string) (string, error) { return "", nil },
		UndoWith: func(r *saga.Run, in, _ string) error {
			_, err := notify.Call(r, in)
			return err
		},
	}
	pay := saga.Define("pay", keys.Custom, func(r *saga.Run, in string) (string, error) {
		_, _ = reserve.Call(r, in)
		return notify.Call(r, in)
	})
	engine := work(t, w.store, pay)
	_, err := pay.Start(t.Context(), engine, "a")
	require.NoError(t, err)
	reaches := func(state saga.State) {
		eventually(t, func() bool {
			report, err := engine.Inspect(t.Context(), "pay", keys.Custom("a"))
			return err == nil && slices.ContainsFunc(report.Events, func(ev saga.Event) bool { return ev.State == state })
		})
	}
	reaches(saga.Waiting)
	w.open("cancel?saga=pay&key=a")()
	reaches(saga.Cancelled)
	assert.Contains(t, w.page(console.RunURL("pay", "a")).text(), "notify taken up again, as an undo needs it")
}

func TestAnEmptyListIsNotNull(t *testing.T) {
	w := inMemory(t)
	for _, path := range []string{"", "runs", "?q=a", "retry-all?state=parked"} {
		body := w.with("Accept", "application/json").page(path).Body
		assert.Contains(t, body, "[]", path)
		assert.NotContains(t, body, "null", path)
	}
}

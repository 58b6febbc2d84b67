package console_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/folio/folio/saga"
)

func TestRetryIsConfirmedAndSigned(t *testing.T) {
	w := inMemory(t)
	w.start("a", "send", errCredentials, saga.Parked)
	w.answer("send a", nil)
	assert.Contains(t, w.page(at("retry", "a")).text(), "Retry this run?")
	assert.Equal(t, 1, w.count("send a"))

	after := w.with("User", "night shift").submit(at("retry", "a"), "reason", " token renewed\r\n")
	assert.Contains(t, after.text(), "The retry is recorded")
	assert.Contains(t, after.text(), "Retried by night shift token renewed")
	w.await("a", saga.Completed, "send", 2)
	assert.Equal(t, http.StatusConflict, w.submit(at("retry", "a"), "reason", "again").Status)
}

func TestRetryAllTakesOnlyWhatMatches(t *testing.T) {
	w := inMemory(t)
	for _, key := range []string{"a", "b"} {
		w.start(key, "send", errCredentials, saga.Parked)
		w.answer("send "+key, nil)
	}
	w.start("other", "send", saga.Park("closed", nil), saga.Parked)
	const path = "retry-all?state=parked&cause=bad_credentials"
	assert.Contains(t, w.page("").links(), path)
	assert.Contains(t, w.page(path).text(), "Retry 2 runs?")
	assert.Contains(t, w.submit(path, "reason", "token renewed").text(), "Retrying 2 runs.")
	w.await("a", saga.Completed, "send", 2)
	w.await("b", saga.Completed, "send", 2)
	assert.NotContains(t, w.page(at("run", "other")).text(), "Retried")
}

func TestCancelUndoes(t *testing.T) {
	w := inMemory(t)
	w.start("a", "send", errCredentials, saga.Parked)
	assert.JSONEq(t, `{"recorded":"cancel","url":"run?saga=ship&key=a"}`, w.post(at("cancel", "a"), "\uFEFF"+`{"reason":"order withdrawn"}`).Body)
	assert.Contains(t, w.await("a", saga.Cancelled, "release", 1).Cause.Message, "on-call: order withdrawn")
	assert.Equal(t, http.StatusConflict, w.get(at("cancel", "a")).Status)
}

func TestACancelSentTwiceDoesNotCloseTheRun(t *testing.T) {
	w := inMemory(t)
	w.start("a", "notify", errCredentials, saga.Parked)
	w.submit(at("cancel", "a"), "reason", "x")
	eventually(t, func() bool { return len(read[listing](w.client, "runs?cause=past_no_return").Runs) == 1 })

	again := w.submit(at("cancel", "a"), "reason", "x")
	assert.Equal(t, http.StatusConflict, again.Status)
	assert.Contains(t, again.text(), "Close this run as it stands?")
	w.await("a", saga.Parked, "notify", 1)

	w.submit(at("cancel", "a"), "reason", "x", "close", "true")
	w.await("a", saga.Cancelled, "notify", 1)
	assert.Zero(t, w.count("release a"))
}

func TestSettlingAsHappenedSendsNothing(t *testing.T) {
	w := inMemory(t)
	w.start("a", "send", errTimeout, saga.Parked)
	path := at("settle", "a") + "&step=2"
	assert.Contains(t, w.page(path).text(), "Sent to https://carrier.example")
	for want, form := range map[string][]string{
		"Say whether it happened": {},
		"Give the step's result":  {"happened", "true"},
		"is not JSON":             {"happened", "true", "result", "parcel 7"},
		"has no result":           {"happened", "false", "result", `"parcel 7"`},
	} {
		r := w.submit(path, append(form, "reason", "seen in the portal", "attempts", "1")...)
		assert.Equal(t, http.StatusBadRequest, r.Status)
		assert.Contains(t, r.text(), want)
		assert.Contains(t, r.text(), "seen in the portal", "what was typed is kept")
	}
	assert.Equal(t, http.StatusConflict, w.get(at("settle", "a")+"&step=1").Status)

	after := w.submit(path, "reason", "seen in the portal", "attempts", "1", "happened", "true", "result", " \"parcel 7\"\r\n")
	assert.Contains(t, after.text(), "send settled as having happened by on-call")
	assert.JSONEq(t, `"parcel 7"`, string(w.await("a", saga.Completed, "notify", 1).Result))
	assert.Equal(t, 1, w.count("send a"))
}

func TestSettlingAsNotHappenedVouchesForNoLaterAttempt(t *testing.T) {
	w := inMemory(t)
	w.start("hasty", "send", errTimeout, saga.Parked)
	attempts := w.await("hasty", saga.Parked, "send", 1).Steps[1].Attempts
	path, body := at("settle", "hasty")+"&step=2", fmt.Sprintf(`{"reason":"not in the portal","happened":false,"attempts":%d}`, attempts)
	assert.Equal(t, http.StatusOK, w.post(path, body).Status)
	w.await("hasty", saga.Parked, "send", 2)

	again := w.post(path, body)
	assert.Equal(t, http.StatusConflict, again.Status)
	assert.Contains(t, again.Body, "Check again")
	w.await("hasty", saga.Parked, "send", 2)
	assert.Equal(t, 2, w.count("send hasty"))
}

func TestAnUndoDoneByHandIsSettledWithoutAResult(t *testing.T) {
	w := inMemory(t)
	w.answer("release a", saga.Park("closed", errors.New("the warehouse is closed")))
	w.start("a", "send", saga.Reject("refused", nil), saga.Parked)
	r := w.submit(at("settle", "a")+"&step=3", "reason", "released by phone", "attempts", "1", "happened", "true")
	assert.Equal(t, http.StatusOK, r.Status, r.text())
	w.await("a", saga.Rejected, "release", 1)
	assert.Equal(t, 1, w.count("release a"))
}

package saga

import "cmp"

// apply adds one event to the journal's state.
func (j *journal) apply(ev *event) {
	s := j.steps[ev.Step]
	j.last = ev.Type
	switch ev.Type {
	case eventCommit:
		j.epoch = ev.Epoch
	case eventStart:
		j.start, j.deadline = *ev, ev.Deadline
	case eventResume:
		j.acted, j.taken = false, len(j.actions)
	case eventRelease:
		j.released, j.taken = *ev, len(j.actions)
		if ev.State == Waiting && ev.Err != nil {
			j.delays++
		}
		if ev.Err == nil || ev.Err.Code != codeCrashLoop {
			j.progress = j.epoch
		}
	case eventUnwind:
		j.stop = cmp.Or(j.stop, ev.Err)
	case eventRetry:
		j.actions = append(j.actions, ev)
	case eventCancel:
		j.actions = append(j.actions, ev)
		j.cancels, j.closes = max(j.cancels, ev.Request), j.closes || ev.Closes
		if j.stop == nil || j.stop.Kind != KindCancelled {
			j.stop = &Error{Kind: KindCancelled, Message: "cancelled by " + ev.By + ": " + ev.Why}
		}
	case eventSettle:
		s.settlement, s.word, j.actions = ev, ev, append(j.actions, ev)
	case eventStep:
		s.recorded, s.began, s.kept = true, ev.At, ev.Keep
	case eventAttempt:
		s.attempted(ev)
	case eventFind:
		s.finds++
		s.flying, s.due = ev, 0
	case eventAbsent:
		s.flying, s.absent, s.due = nil, ev.Due == 0, ev.Due
	case eventError:
		s.failed(ev)
		if !ev.Err.isOwn(codeCrash) {
			j.progress = j.epoch
		}
	case eventResult:
		s.flying, s.settlement, s.doubt, s.err, s.rejected = nil, nil, 0, nil, false
		s.result, s.undoable, s.borrowed = ev.payload, ev.Undoable, ev.Borrowed
		s.span = cmp.Or(ev.Span, s.span)
		j.done, j.progress, j.delays = append(j.done, s), j.epoch, 0
		if ev.Final && j.final == nil {
			j.final = s
		}
	case eventUndone:
		s.undone, j.undoing = true, true
	}
}

func (s *step) attempted(ev *event) {
	if s.doubt == 0 {
		s.destination, s.expires, s.moved = ev.Destination, ev.Expires, false
	}
	s.moved = s.moved || ev.Destination != s.destination
	s.plainKey = s.plainKey || !ev.Scoped
	// Format 1 marked no step. Its documents are the keyed steps with a destination.
	s.kept = s.kept || !ev.Scoped && s.fingerprint != nil && ev.Destination != ""
	s.attempts++
	s.word = nil
	s.flying, s.sent, s.deadline, s.span = ev, ev.At, ev.Deadline, ev.Span
	s.rejected, s.absent, s.misses, s.due, s.watches = false, false, 0, 0, nil
}

func (s *step) failed(ev *event) {
	lookUp := s.flying != nil && s.flying.Type == eventFind
	switch {
	case lookUp:
		s.misses++
	case ev.Err.Kind == KindPending:
		s.failures, s.answer = 0, nil
	case ev.Err.isOwn(codeNotSent):
	case ev.Err.isOwn(codeDidNotHappen):
		s.failures, s.answer, s.expires = 0, nil, 0
	case s.flying != nil:
		s.failures++
		s.answer = ev.Err
	}
	if ev.Err.Unknown {
		s.doubt = cmp.Or(s.doubt, s.sent)
	} else {
		s.doubt = 0
	}
	if s.flying = nil; !ev.Err.isOwn(codeCrash) {
		s.settlement = nil
	}
	s.err, s.due, s.watches = ev.Err, ev.Due, ev.Watches
	s.abandoned = s.abandoned || ev.Err.isOwn(codeAbandoned)
	s.blocked = ev.Err.Kind == KindParked
	if s.rejected = ev.Err.Kind == KindRejected && !ev.Err.Unknown; s.rejected {
		s.sent = 0 // its key is free for other runs
	}
}

// revive gives unfinished steps a fresh start after an operator's action. It
// touches every step, so it is done on loading and never in a live run.
func (j *journal) revive(action *event) {
	j.progress, j.acted, j.delays = j.epoch, true, 0
	if action.Type != eventCancel {
		j.deadline = 0
	}
	// A rejection that could not be undone is open to another attempt.
	reopen := j.stop != nil && j.stop.Kind == KindRejected && j.final != nil && !j.undoing && action.Type != eventCancel
	culprit := j.released.Err
	for _, s := range j.steps {
		if s.rejected && action.Type != eventCancel {
			blamed := culprit != nil && culprit.step == s.id && j.released.State == Parked
			s.rejected = !blamed && (!reopen || !s.err.isOwn(codeAbandoned))
		}
		if !s.finished() && (action.Type != eventSettle || action.Step == s.id || s.err != nil && s.err.Kind == KindRejected) {
			s.blocked, s.absent, s.due, s.failures, s.misses = false, false, 0, 0, 0
			if s.answer != nil && s.answer.Kind == KindRejected {
				s.answer = nil
			}
		}
	}
	if reopen {
		j.stop = nil
	}
}

package saga

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/folio/folio/saga/internal/frames"
)

// The types of event. They and the JSON names below are the storage format.
const (
	eventCommit  = "commit"  // heads each write: who made it, in which epoch
	eventStart   = "start"   // payload: the run's input
	eventResume  = "resume"  // a process took the run up again
	eventStep    = "step"    // declares a step; payload: its frozen input
	eventAttempt = "attempt" // a call is about to be made
	eventFind    = "find"    // a look-up is about to be made
	eventResult  = "result"  // payload: the step's result
	eventError   = "error"   // an attempt, a look-up or a check failed
	eventAbsent  = "absent"  // a look-up found nothing
	eventUnwind  = "unwind"  // the run goes forward no more
	eventUndone  = "undone"  // a step's compensation has finished
	eventRelease = "release" // the process let go of the run
	eventRetry   = "retry"   // by an operator, as are the next two
	eventCancel  = "cancel"
	eventSettle  = "settle" // payload: the result, if it happened
)

// event is one fact in a run's journal. Each type uses a few of the fields.
type event struct {
	Type   string  `json:"t"`
	At     instant `json:"at,omitzero"`
	Epoch  int64   `json:"epoch,omitzero"`
	Worker string  `json:"worker,omitzero"`
	Span   string  `json:"span,omitzero"`

	Labels    []string `json:"labels,omitempty"`
	Ancestors []Ref    `json:"ancestors,omitempty"` // of a child, outermost first
	Root      RunID    `json:"root,omitzero"`       // the first of them

	Step   int    `json:"s,omitzero"`
	Name   string `json:"name,omitzero"`
	Key    string `json:"key,omitzero"` // empty for the run's own
	Branch string `json:"branch,omitzero"`
	Undo   bool   `json:"undo,omitzero"`
	Shared []byte `json:"shared,omitempty"` // the input's fingerprint, if other runs can reach the step

	Deadline    instant  `json:"deadline,omitzero"`
	Destination string   `json:"to,omitzero"`
	Scoped      bool     `json:"scoped,omitzero"` // an attempt's key is the step's own; in format 1 it was the business key
	Keep        bool     `json:"keep,omitzero"`   // pruning leaves the step
	Expires     instant  `json:"expires,omitzero"`
	Due         instant  `json:"due,omitzero"`
	Watches     []string `json:"watches,omitempty"`
	Err         *Error   `json:"err,omitzero"`
	Own         bool     `json:"own,omitzero"` // Err is the engine's
	Final       bool     `json:"final,omitzero"`
	Undoable    bool     `json:"undoable,omitzero"`
	Borrowed    bool     `json:"borrowed,omitzero"`

	State   State  `json:"state,omitzero"`
	By      string `json:"by,omitzero"`
	Why     string `json:"why,omitzero"`
	Request int    `json:"request,omitzero"` // which request to cancel this is, from 1
	Closes  bool   `json:"closes,omitzero"`  // a cancel that accepts leaving every step done

	payload []byte
}

var eventOptions = jsonv1.FormatDurationAsNano(true)

// journal is what a run's events add up to. A live run and a resumed one build
// it with the same apply, so they cannot disagree.
type journal struct {
	stream frames.Stream

	start    event
	released event // the last release
	steps    map[int]*step
	named    map[stepName]*step
	lastID   int
	done     []*step // in the order of their results
	final    *step   // the first point of no return

	stop     *Error // why the run goes forward no more
	undoing  bool
	cancels  int
	closes   bool
	deadline instant

	epoch    int64  // of the last commit
	progress int64  // the last epoch in which the run did more than crash
	last     string // the type of the last event
	acted    bool   // an operator has acted since the last stretch began
	delays   int    // stretches in a row that the function has ended with Later

	actions []*event // of operators
	taken   int      // how many of those a process has taken up
}

type stepName struct {
	name, key string
	undo      bool
}

// step is the state of one step. Only the branch that holds mu changes it.
type step struct {
	stepName
	id          int
	branch      string
	input       []byte
	fingerprint []byte // nil unless it is shared
	recorded    bool

	attempts, finds  int
	failures, misses int    // of attempts and of look-ups, since an operator last acted
	flying           *event // an attempt or look-up with no outcome yet
	began, sent      instant
	deadline         instant // of the last attempt
	expires          instant
	destination      string
	plainKey         bool // its first attempt went out under the business key
	kept             bool // pruning leaves it
	moved            bool // attempts that are in doubt went to different destinations
	span             string

	doubt      instant // since when it may have happened
	absent     bool    // a look-up found nothing after the last attempt's deadline
	err        *Error  // the last error
	answer     *Error  // the last attempt's error
	blocked    bool
	due        instant
	watches    []string
	settlement *event // that the run has yet to act on
	word       *event // the last settlement since the last attempt

	result             []byte
	rejected           bool
	undoable, borrowed bool
	undone             bool
	abandoned          bool // the run once gave it up, which leaves it to an undo that needs it

	mu            sync.Mutex
	reachedInUndo bool
	reached       []byte // the input with which this execution reached it
	compensate    func(*Run) error
}

func (s *step) finished() bool { return s.result != nil || s.rejected }

// inDoubt reports that the step may have happened.
func (s *step) inDoubt() bool {
	return s.doubt != 0 || s.flying != nil && s.flying.Type == eventAttempt
}

// holdsKey reports that this run has claimed the step's key against other runs.
func (s *step) holdsKey() bool { return s.fingerprint != nil && s.sent != 0 }

// encode returns events as entries for the store.
func (j *journal) encode(events []*event) ([][]byte, error) {
	room := scratches.Get().(*scratch)
	data := room.data[:0]
	for _, ev := range events {
		room.header.Reset()
		if err := json.MarshalWrite(&room.header, ev, eventOptions); err != nil {
			return nil, fmt.Errorf("saga: encoding the journal: %w", err)
		}
		data = j.stream.Append(data, room.header.Bytes(), ev.payload)
	}
	if len(data) < maxEntry/16 {
		room.data, data = data, bytes.Clone(data)
		scratches.Put(room)
	}
	return slices.Collect(slices.Chunk(data, maxEntry)), nil
}

// scratch is where a write is encoded, before its size is known.
type scratch struct {
	header bytes.Buffer
	data   []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// load applies stored entries, and shows each event to observe if that is set.
func (j *journal) load(entries [][]byte, runKey string, observe func(*event)) error {
	return j.stream.Read(bytes.Join(entries, nil), func(header, payload []byte) error {
		ev := &event{payload: payload}
		if err := json.Unmarshal(header, ev, eventOptions); err != nil {
			return fmt.Errorf("the journal is damaged: %w", err)
		}
		if ev.Type == eventStep {
			if ev.Key == "" {
				ev.Key = runKey
			}
			j.add(&step{
				stepName: stepName{ev.Name, ev.Key, ev.Undo}, id: ev.Step,
				branch: ev.Branch, input: payload, fingerprint: ev.Shared,
			})
		}
		if ev.Step != 0 && j.steps[ev.Step] == nil {
			return fmt.Errorf("the journal is damaged: step %d was never declared", ev.Step)
		}
		if ev.Err != nil {
			ev.Err.step, ev.Err.own = ev.Step, ev.Own
		}
		if ev.Type == eventRetry || ev.Type == eventCancel || ev.Type == eventSettle {
			j.revive(ev)
		}
		j.apply(ev)
		if observe != nil {
			observe(ev)
		}
		return nil
	})
}

func (j *journal) add(s *step) {
	if j.steps == nil {
		j.steps, j.named = map[int]*step{}, map[stepName]*step{}
	}
	j.steps[s.id], j.named[s.stepName] = s, s
	j.lastID = max(j.lastID, s.id)
}

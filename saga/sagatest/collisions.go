package sagatest

import (
	"context"
	"errors"
	"slices"
	"strings"
)

const passCallKey = "give the other side call.Key, which differs for each"

// judgeSharedKeys looks for two steps whose effects bear one key. These fakes
// told them apart, but one real service would not.
func (t *trial) judgeSharedKeys() {
	for i, e := range t.effected {
		for _, earlier := range t.effected[:i] {
			if e.Key != "" && e.Key == earlier.Key && e.Step != earlier.Step {
				t.report(keysCollide, e.Key, "%s and %s both used the key %q; "+passCallKey,
					stepName(earlier.Step, earlier.Undo), stepName(e.Step, e.Undo), e.Key)
			}
		}
	}
}

// findDroppedEffects looks for a call that a fake took for a repeat of another.
// It leaves no effect, but nor does a query. So the calls that may have caused
// an effect are omitted in turn: if its key is used whichever is left out, then
// two calls use it.
func (s *search) findDroppedEffects() error {
	plain := s.plain
	if !slices.ContainsFunc(plain.calls, plain.mayLackEffect) {
		return nil
	}
	without := map[*call]*trial{}
	for _, e := range plain.effected {
		if e.Undo || e.Key == "" {
			continue
		}
		causes, other := plain.mayHaveCaused(e), ""
		for _, c := range causes {
			if without[c] == nil && c.result != nil {
				t, err := s.play(scenario{omit: c})
				if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
					return err
				}
				without[c] = t // after any other error it has no effects, and proves nothing
			}
			if other = without[c].userOf(e.Key); other == "" {
				break
			}
		}
		switch other {
		case "":
		case e.Step:
			plain.report(keysCollide, e.Key, "several calls of step %s used the key %q, so only the first took effect; "+passCallKey, e.Step, e.Key)
		default:
			plain.report(keysCollide, e.Key, "step %s and step %s both used the key %q, so only the first took effect; "+passCallKey, e.Step, other, e.Key)
		}
	}
	s.collect(plain)
	return nil
}

func (t *trial) mayLackEffect(c *call) bool {
	return c.result != nil && !c.Local && !c.Undo && len(t.effectKeys(c.Step, false)) < t.made(c.Step, false)
}

// mayHaveCaused returns the calls of an effect's step, or only the one whose own
// key it bears.
func (t *trial) mayHaveCaused(e Effect) (causes []*call) {
	for _, c := range t.calls {
		switch {
		case !c.made || c.Undo || c.Step != e.Step:
		case strings.Contains(e.Key, c.CallKey):
			return []*call{c}
		default:
			causes = append(causes, c)
		}
	}
	return causes
}

// userOf returns the step that caused an effect under a key although a call was
// omitted. It is empty if none did, or if the trial never came to that call.
func (t *trial) userOf(key string) (step string) {
	if t == nil || t.find(t.omit.Call) == nil {
		return ""
	}
	if i := slices.IndexFunc(t.effected, func(e Effect) bool { return e.Key == key && !e.Undo }); i >= 0 {
		return t.effected[i].Step
	}
	return ""
}

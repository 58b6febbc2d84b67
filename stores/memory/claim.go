package memory

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/folio/folio/saga/driver"
	"github.com/folio/folio/stores/internal/rules"
)

// line holds one saga's runs that wait in one queue or, under the empty name,
// those that have a due time. An empty line is dropped.
type line = btree.BTreeG[rules.Place]

type lineName struct{ saga, queue string }

func (r *run) place(at time.Time) rules.Place {
	return rules.Place{Tenant: r.Tenant, Priority: r.Priority, At: at, ID: r.ID}
}

func (s *Store) join(name lineName, place rules.Place) {
	if s.lines[name] == nil {
		s.lines[name] = btree.NewBTreeG(func(a, b rules.Place) bool { return a.Compare(b) < 0 })
	}
	s.lines[name].Set(place)
}

func (s *Store) leave(name lineName, place rules.Place) {
	if l := s.lines[name]; l != nil {
		if l.Delete(place); l.Len() == 0 {
			delete(s.lines, name)
		}
	}
}

// Claim implements driver.Store.
func (s *Store) Claim(ctx context.Context, claim driver.Claim) (driver.Claimed, error) {
	return locked(ctx, s, func() driver.Claimed {
		claimed := driver.Claimed{Now: clock()}
		for _, place := range s.choose(&claim, claimed.Now) {
			r := s.runs[place.ID]
			r.Claim(claimed.Now, claim.Lease)
			s.index(r)
			claimed.Runs = append(claimed.Runs, r.StoredRun)
		}
		if claim.ID == (driver.RunID{}) && claim.Queue == "" {
			claimed.Next, claimed.Queues = s.nextDue(claim.Sagas, claimed.Now), s.queueNames(claim.Sagas)
		}
		return claimed
	})
}

func (s *Store) choose(claim *driver.Claim, now time.Time) (places []rules.Place) {
	if claim.ID != (driver.RunID{}) {
		if r := s.runs[claim.ID]; r != nil && r.IsReady(claim, now) {
			return []rules.Place{{ID: r.ID}}
		}
		return nil
	}
	for _, saga := range rules.Distinct(claim.Sagas) {
		l := s.lines[lineName{saga, claim.Queue}]
		if l == nil {
			continue
		}
		// Each tenant that has a run ready leaves one place fewer for the later ones.
		room := claim.Limit
		for _, tenant := range rules.Rotate(tenantsIn(l), claim.After) {
			if room <= 0 || slices.Contains(claim.Skip, tenant) {
				continue
			}
			if ready := s.ready(l, tenant, room, claim, now); len(ready) > 0 {
				places, room = append(places, ready...), room-1
			}
		}
	}
	return rules.InTurn(places, claim.After, claim.Limit)
}

func tenantsIn(l *line) (tenants []string) {
	for place, ok := l.Min(); ok; place, ok = seek(l, place.Tenant+"\x00", rules.MaxPriority) {
		tenants = append(tenants, place.Tenant)
	}
	return tenants
}

// seek returns the first place at or after a tenant's runs of one priority.
func seek(l *line, tenant string, priority int) (first rules.Place, ok bool) {
	l.Ascend(rules.Place{Tenant: tenant, Priority: priority}, func(place rules.Place) bool {
		first, ok = place, true
		return false
	})
	return first, ok
}

// ready returns the first of a tenant's runs that the claim may take.
func (s *Store) ready(l *line, tenant string, limit int, claim *driver.Claim, now time.Time) (places []rules.Place) {
	for head, ok := seek(l, tenant, rules.MaxPriority); ok && head.Tenant == tenant; head, ok = seek(l, tenant, head.Priority-1) {
		l.Ascend(head, func(place rules.Place) bool {
			if len(places) >= limit || place.Tenant != tenant || place.Priority != head.Priority || !s.runs[place.ID].IsReady(claim, now) {
				return false
			}
			places = append(places, place)
			return true
		})
	}
	return places
}

func (s *Store) nextDue(sagas []string, now time.Time) (next time.Time) {
	for _, saga := range sagas {
		if timers := s.timers[saga]; timers != nil {
			timers.Ascend(slot{at: now.Add(time.Microsecond)}, func(first slot) bool {
				next = earliest(next, first.at)
				return false
			})
		}
	}
	return next
}

func (s *Store) queueNames(sagas []string) (names []string) {
	for name := range s.lines {
		if name.queue != "" && slices.Contains(sagas, name.saga) {
			names = append(names, name.queue)
		}
	}
	return rules.Distinct(names)
}

// Queues implements driver.Store.
func (s *Store) Queues(ctx context.Context) ([]driver.QueueCount, error) {
	return locked(ctx, s, func() (counts []driver.QueueCount) {
		byName := map[string]driver.QueueCount{}
		for name, l := range s.lines {
			if name.queue == "" {
				continue
			}
			count := byName[name.queue]
			count.Name, count.Runs = name.queue, count.Runs+int64(l.Len())
			for place := range l.Scan {
				count.Oldest = earliest(count.Oldest, s.runs[place.ID].Changed)
			}
			byName[name.queue] = count
		}
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			counts = append(counts, byName[name])
		}
		return counts
	})
}

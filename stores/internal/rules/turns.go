package rules

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/folio/folio/saga/driver"
)

// Place is where a run stands in line, among the due runs or in a queue.
type Place struct {
	Tenant   string
	Priority int
	At       time.Time // its Due or its Queued
	ID       driver.RunID
}

// Compare orders places by tenant, and then as the tenant's runs are claimed.
func (a Place) Compare(b Place) int {
	return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(b.Priority, a.Priority), a.At.Compare(b.At), bytes.Compare(a.ID[:], b.ID[:]))
}

// InTurn returns the first limit places in the order in which a claim takes
// them: one for each tenant in turn, beginning with the first name after the
// given one.
func InTurn(places []Place, after string, limit int) (taken []Place) {
	byTenant := map[string][]Place{}
	for _, place := range slices.SortedFunc(slices.Values(places), Place.Compare) {
		byTenant[place.Tenant] = append(byTenant[place.Tenant], place)
	}
	tenants := Rotate(slices.Collect(maps.Keys(byTenant)), after)
	for round := 0; len(tenants) > 0; round++ {
		for _, tenant := range tenants {
			if len(taken) >= limit {
				return taken
			}
			taken = append(taken, byTenant[tenant][round])
		}
		tenants = slices.DeleteFunc(tenants, func(tenant string) bool { return len(byTenant[tenant]) == round+1 })
	}
	return taken
}

// Rotate returns the tenants, each once, in the order of their turns.
func Rotate(tenants []string, after string) []string {
	tenants = Distinct(tenants)
	first, found := slices.BinarySearch(tenants, after)
	if found {
		first++
	}
	return slices.Concat(tenants[first:], tenants[:first])
}

// IsReady reports whether the claim may take the run, if it is that run's turn.
func (r *Run) IsReady(claim *driver.Claim, now time.Time) bool {
	if claim.Queue == "" {
		return r.IsDue(now)
	}
	return r.Queue == claim.Queue || claim.ID == r.ID && r.IsDue(now)
}

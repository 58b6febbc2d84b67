package saga

import "github.com/folio/folio/saga/driver"

// Store holds all state. The packages under stores open one, and package driver
// has the contract.
type Store = driver.Store

// State is where a run stands.
type State = driver.State

// The states of a run. The last three are final.
const (
	Running   = driver.Running   // a process holds its lease
	Waiting   = driver.Waiting   // for a retry, a timer, a signal, another run or a free worker
	Parked    = driver.Parked    // for an operator
	Completed = driver.Completed // with a result
	Rejected  = driver.Rejected  // and its steps undone
	Cancelled = driver.Cancelled // by Engine.Cancel
)

// Ref is the unique name of a run: its Tenant, Saga and Key.
type Ref = driver.Ref

// RunID identifies a run in a store. IDs sort by age.
type RunID = driver.RunID

// Number is a Value of a Sequence, the Key that took it, and its date At.
type Number = driver.Number

// NumberQuery selects numbers of a Sequence: that of a Key, or else up to Limit
// with values above After.
type NumberQuery = driver.NumberQuery

// ErrExhausted means that a sequence has reached the end of its range.
var ErrExhausted = driver.ErrExhausted

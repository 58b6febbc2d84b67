package bunstore

// migrations[n] takes the schema from version n to n+1, and a new database goes
// through them all. One that has been released never changes.
//
// A process that was opened on the version before never looks at the version
// again. So a migration begins by renaming a column in each statement with which
// that process could commit, which stops it at no cost to any later write.
var migrations = [...][]alteration{version1, version2}

const (
	schemaVersion = len(migrations)
	versionTable  = "folio_schema"
)

// Appending to a journal changes only the run's length, which no index holds.
var version1 = []alteration{
	table{name: versionTable, layout: "{narrow}", columns: `
	version {int} NOT NULL PRIMARY KEY`},
	table{name: "folio_runs", layout: "{busy}", columns: `
	id {id} NOT NULL PRIMARY KEY,
	ref {keybytes} NOT NULL UNIQUE,
	tenant {name} NOT NULL,
	saga {name} NOT NULL,
	business_key {key} NOT NULL,
	fingerprint {digest} NOT NULL,
	keeper {id} NOT NULL,
	state {name} NOT NULL,
	epoch {int} NOT NULL,
	entries {int} NOT NULL,
	woken {int} NOT NULL,
	due {int},
	changed_at {int},
	unknown_since {int},
	expires {int},
	prunable {int},
	summary {bytes} NOT NULL`},
	// No tenant is NULL. The condition keeps PostgreSQL, while the table is
	// small, from planning to find an ID by reading this whole index.
	index{name: "folio_runs_state", table: "folio_runs", columns: "state, tenant, saga, id", sparse: "tenant"},
	index{name: "folio_runs_due", table: "folio_runs", columns: "saga, due", sparse: "due"},
	index{name: "folio_runs_prunable", table: "folio_runs", columns: "prunable", sparse: "prunable"},
	table{name: "folio_journal", layout: "{wide}", columns: `
	run_id {id} NOT NULL,
	seq {int} NOT NULL,
	entry {bytes} NOT NULL,
	PRIMARY KEY (run_id, seq)`},
	table{name: "folio_labels", layout: "{narrow}", columns: `
	tenant {name} NOT NULL,
	label {key} NOT NULL,
	run_id {id} NOT NULL,
	PRIMARY KEY (tenant, label, run_id)`},
	table{name: "folio_records", layout: "{wide}", columns: `
	name {keybytes} NOT NULL PRIMARY KEY,
	version {int} NOT NULL,
	data {bytes} NOT NULL`},
	table{name: "folio_counters", layout: "{narrow}", columns: `
	series {key} NOT NULL PRIMARY KEY,
	counter {int} NOT NULL`},
	table{name: "folio_numbers", layout: "{narrow}", columns: `
	series {key} NOT NULL,
	business_key {key} NOT NULL,
	number {int} NOT NULL,
	PRIMARY KEY (series, number),
	UNIQUE (series, business_key)`},
}

var version2 = []alteration{
	// Every commit, claim and Prune of version 1 names one of these. They are in
	// the order in which a commit takes its locks.
	rename{table: "folio_counters", from: "counter", to: "last_number"},
	rename{table: "folio_runs", from: "entries", to: "journal_length"},
	rename{table: "folio_runs", from: "prunable", to: "prunable_since"},
	rename{table: "folio_records", from: "data", to: "content"},

	// A number's date, and that of the last number of its sequence.
	newColumn{table: "folio_counters", definition: "last_dated {int} NOT NULL DEFAULT 0"},
	newColumn{table: "folio_numbers", definition: "dated {int} NOT NULL DEFAULT 0"},

	// A run's rank is the negative of its priority, so that every index ascends.
	newColumn{table: "folio_runs", definition: "priority_rank {int} NOT NULL DEFAULT 0"},
	newColumn{table: "folio_runs", definition: "queue {queue}"},
	newColumn{table: "folio_runs", definition: "queued_at {int} NOT NULL DEFAULT 0"},
	index{name: "folio_runs_queue", table: "folio_runs", columns: "saga, queue, tenant, priority_rank, queued_at", sparse: "queue"},

	// Once a run's time is known to have come, ready is 1 and the time moves from
	// due to ready_due. So tenants whose runs all sleep are not in this index.
	newColumn{table: "folio_runs", definition: "ready {int}"},
	newColumn{table: "folio_runs", definition: "ready_due {int}"},
	index{name: "folio_runs_ready", table: "folio_runs", columns: "saga, ready, tenant, priority_rank, ready_due", sparse: "ready"},
}

package compare

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
)

// JSON returns a report that writes one line for each cell.
func JSON(w io.Writer) func([]Cell) error {
	encoder := json.NewEncoder(w)
	return func(row []Cell) error {
		for _, cell := range row {
			cell.PerSecond = math.Round(cell.PerSecond*10) / 10
			if err := encoder.Encode(cell); err != nil {
				return err
			}
		}
		return nil
	}
}

// WriteTable writes the rows for people, with Folio's multiple of the faster peer.
func WriteTable(w io.Writer, rows [][]Cell) {
	fmt.Fprintf(w, "%-8s %-8s %7s %-6s %10s %9s %9s\n", "store", "workload", "callers", "system", "per second", "p50 ms", "p99 ms")
	for _, row := range rows {
		for _, c := range row {
			fmt.Fprintf(w, "%-8s %-8s %7d %-6s %10.0f %9.2f %9.2f%s\n",
				c.Store, c.Workload, c.Callers, c.System, c.PerSecond, c.P50, c.P99, standing(c, row))
		}
	}
}

func standing(folio Cell, row []Cell) string {
	if folio.System != "folio" || len(row) == 1 {
		return ""
	}
	var fastest Cell
	note := ""
	for _, peer := range row {
		if peer == folio {
			continue
		}
		if peer.PerSecond > fastest.PerSecond {
			fastest = peer
		}
		if peer.P99 <= folio.P99 {
			note += ", p99 no lower than " + peer.System + "'s"
		}
	}
	return fmt.Sprintf("  %.1fx %s%s", folio.PerSecond/fastest.PerSecond, fastest.System, note)
}

package saga

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"time"
)

// Retry is a policy of exponential backoff with jitter. Its zero value waits
// 1 second, doubles that up to 1 minute, and parks the run after 400 attempts,
// which is about six hours.
type Retry struct {
	// Attempts is how many failures park the run. With 1, a call of Do that
	// may have happened is never repeated: not after a crash, nor by Engine.Retry.
	Attempts int
	// Initial is the first delay, and Max the longest.
	Initial, Max time.Duration
}

func (p Retry) check() error {
	if p.Attempts < 0 || p.Initial < 0 || p.Max < 0 {
		return errors.New("its Retry has a negative field")
	}
	return nil
}

func (p Retry) attempts() int { return cmp.Or(p.Attempts, 400) }

// delay returns the wait after the given number of failures.
func (p Retry) delay(failures int) time.Duration {
	initial := cmp.Or(p.Initial, time.Second)
	limit := float64(cmp.Or(p.Max, max(time.Minute, initial)))
	grown := float64(initial) * math.Exp2(float64(min(failures-1, 62)))
	// The jitter goes up from a growing delay and down from the longest.
	jitter := rand.Float64() / 5
	return time.Duration(min(grown*(1+jitter), limit*(1-jitter)))
}

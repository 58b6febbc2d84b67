package providertest

import "time"

// HaciendaLimits are requests a minute, on the simulator's clock; zero is no
// limit. One client reports, for the sandbox and in this order, 300, 100, 10,
// 100, 20 and 10. The answer past a limit, 429 with Retry-After, is assumed.
type HaciendaLimits struct {
	Requests int // of every kind
	// Once either of a pair is spent, every POST, or every GET, is throttled.
	Posts, RefusedPosts int
	Gets, FailedGets    int
	Tokens              int
}

// rateWindow counts a minute's requests against each field of the limits.
type rateWindow struct {
	ends time.Time
	used map[*int]int
}

// limited counts next's successes against good and its refusals against bad.
func (h *Hacienda) limited(good, bad *int, next handler) handler {
	all, w := &h.config.Limits.Requests, &h.window
	return func(c *call) Reply {
		now := h.Now()
		if !now.Before(w.ends) {
			*w = rateWindow{ends: now.Add(time.Minute), used: map[*int]int{}}
		}
		for _, limit := range []*int{all, good, bad} {
			if *limit > 0 && w.used[limit] >= *limit {
				return h.throttled(w.ends.Sub(now))
			}
		}
		w.used[all]++
		reply := next(c)
		if reply.Status < 300 {
			w.used[good]++
		} else {
			w.used[bad]++
		}
		return reply
	}
}

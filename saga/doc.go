// Package saga runs plain Go functions durably, so that each of their steps
// takes effect once for its business key.
//
// [Define] makes a saga from a function. The function calls [Step] values, and
// the [Engine] writes every attempt to a [Store] before it starts. After a
// crash or a wait the function is called again from the top: finished steps
// replay their results, and an unfinished one is retried with the input that
// it first had. Steps are found by name and key, never by position.
//
// Calls are at least once, results are recorded once, and the effect happens
// once where the other side honours the key or answers a look-up.
//
// The function itself must have no effects outside its steps, and must pass
// their errors up. It may handle a rejection ([ErrRejected]). Any other error
// means that the run has to wait or has parked, and every later step returns
// it too.
package saga
